-- Storing a tombstone deletes what it covers, in the same statement. So it holds for whoever fills the tables: any
-- replica, or a rebuild. Names are looked up in the schema of the table, which a rebuild renames.

create index commits_by_subject on commits (hashtext(subject));

create function is_tombstone(data bytea) returns boolean language sql immutable
return substring(data for 20) = '{"type":"tombstone",'::bytea;

-- The tenant and thread in the subject of a commit or a blob, as they are written there.
create function thread_part(subject text) returns text language sql immutable
return split_part(subject, '.', 3) || '.' || split_part(subject, '.', 4);

-- The name that a token of a subject stands for.
create function name_in(token text) returns text language sql immutable
return (
    select convert_from(string_agg(
        case when piece[1] is null then convert_to(piece[2], 'UTF8') else decode(piece[1], 'hex') end, '' order by n
    ), 'UTF8')
    from regexp_matches(token, '%([0-9A-F]{2})|(.)', 'g') with ordinality as pieces (piece, n)
);

create table erased_threads (
    part text collate "C" not null,
    exclude using hash (part with =)
);

-- Every table with the columns `tenant` and `thread`, so that neither a new one nor a user's can be forgotten.
create function thread_tables(schema text) returns setof text language sql stable
begin atomic
    select relname::text from pg_class
    where relnamespace = (select oid from pg_namespace where nspname = schema) and relkind in ('r', 'p')
        and (select count(*) from pg_attribute where attrelid = pg_class.oid and attname in ('tenant', 'thread')) = 2;
end;

create function apply_tombstone() returns trigger language plpgsql as $$
declare
    path text := current_setting('search_path');
    stone jsonb := convert_from(new.data, 'UTF8')::jsonb;
    last text := split_part(new.subject, '.', 4);
    whose text;
    each text;
begin
    perform set_config('search_path', quote_ident(tg_table_schema), true);
    whose := name_in(split_part(new.subject, '.', 3));

    delete from commits
    where hashtext(subject) = hashtext(new.subject) and subject = new.subject and sequence < new.sequence
        and not is_tombstone(data)
        and (stone -> 'only' is null or exists (
            select from jsonb_array_elements(stone -> 'only') as stretch
            where substring(encode(substring(data for 4096), 'escape') from ',"first":(\d+),')::bigint
                between (stretch ->> 0)::bigint and (stretch ->> 1)::bigint
        ));

    if not starts_with(last, '%%') then
        perform pg_advisory_xact_lock(hashtextextended('threadline blobs', 0));
        insert into erased_threads values (thread_part(new.subject)) on conflict do nothing;
        delete from blobs where thread_part(subject) = thread_part(new.subject);
        for each in select thread_tables(tg_table_schema) loop
            execute format('delete from %I where tenant = $1 and thread = $2', each) using whose, name_in(last);
        end loop;
    elsif starts_with(last, '%%memory-') and stone -> 'only' is null then
        -- The memory service fills the scope again with whatever follows. It deletes a part of a scope itself.
        delete from memory_scopes
        where tenant = whose and kind = substring(last from '^%%memory-([a-z]+):')
            and owner = name_in(substring(last from ':(.*)$')) and sequence < new.sequence;
    end if;

    perform set_config('search_path', path, true);
    return null;
end
$$;
create trigger tombstones after insert on commits
for each row when (is_tombstone(new.data)) execute function apply_tombstone();

-- Blobs have a position of their own, so one may be copied after its thread's tombstone.
create function refuse_erased_blob() returns trigger language plpgsql as $$
declare
    is_erased boolean;
begin
    perform pg_advisory_xact_lock_shared(hashtextextended('threadline blobs', 0));
    execute format('select exists (select from %1$I.erased_threads where part = %1$I.thread_part($1))', tg_table_schema)
    into is_erased using new.subject;
    return case when is_erased then null else new end;
end
$$;
create trigger erased_blobs before insert on blobs for each row execute function refuse_erased_blob();
