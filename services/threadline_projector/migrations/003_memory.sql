-- The memory service fills these from its journals, one scope at a time. docs/memory.md describes them.

-- Tells it which journals have moved, without a look at any thread's commits.
create index journal_commits on commits (sequence) where strpos(subject, '.%%') > 0;

-- A scope's id is a digest of its name, and a memory's is that of its event. So after a rebuild no id means another
-- thing, and a request that was under way cannot read someone else's rows.
create table memory_scopes (
    scope uuid primary key,
    tenant text collate "C" not null,
    kind text not null,
    owner text collate "C" not null,
    sequence bigint not null default 0,
    events bigint not null default 0,
    size bigint not null default 0
);
create index memory_scopes_by_owner on memory_scopes (tenant, kind, owner);

create table memories (
    scope uuid not null references memory_scopes on delete cascade,
    id bigint not null,
    key text collate "C" not null,
    value json not null, -- As it was written. jsonb would reorder its keys, and refuse U+0000.
    document jsonb not null,
    words text[] collate "C" not null, -- Each behind its scope's mark, so that the index is one for each scope.
    updated_at timestamptz not null,
    expires_at timestamptz,
    primary key (scope, id),
    unique (scope, key)
);
create index memories_by_word on memories using gin (words) with (gin_pending_list_limit = 64);
create index memories_by_expiry on memories (expires_at) where expires_at is not null;

create table memory_words (
    scope uuid references memory_scopes on delete cascade,
    word text collate "C",
    memories bigint not null,
    primary key (scope, word)
);

create table memory_writes (
    scope uuid references memory_scopes on delete cascade,
    id text collate "C",
    sequence bigint not null,
    primary key (scope, id)
);

-- Filled when a conversation is first searched, so that other runs pay nothing for it.
create table run_words (
    tenant text collate "C",
    thread text collate "C",
    run text collate "C",
    words text[] collate "C" not null,
    primary key (thread, tenant, run),
    foreign key (thread, tenant, run) references run_records (thread, tenant, run) on delete cascade
);
create index runs_by_user on run_records (user_id, tenant, queued_at) where user_id is not null;

create function search_words(content text, mark text) returns text[] language sql stable
return array(select mark || word from unnest(tsvector_to_array(to_tsvector('english', content))) as word);

-- Moves a scope from one place in its journal to another, and clears out what has expired. It is one call, so a
-- replica that freezes holds no lock. It does nothing, and gives false, unless the scope is at `since`.
create function advance_memory(
    target memory_scopes, since bigint, mark text, changes json, writes json, moment timestamptz
) returns boolean language plpgsql as $$
declare
    removed text[];
    added text[];
    leaving bigint[];
    arriving bigint[];
begin
    if since = 0 then
        insert into memory_scopes (scope, tenant, kind, owner)
        values (target.scope, target.tenant, target.kind, target.owner) on conflict do nothing;
    end if;
    perform from memory_scopes where scope = target.scope and sequence = since for no key update;
    if not found then
        return false;
    end if;

    insert into memory_writes
    select target.scope, id, sequence from json_to_recordset(writes) as write (id text, sequence bigint)
    on conflict do nothing;

    with gone as (
        delete from memories
        where scope = target.scope and id = any(array(
            select (select id from memories where scope = target.scope and key = change.key)
            from json_to_recordset(changes) as change (key text)
            union all
            (select id from memories where scope = target.scope and expires_at <= moment limit 1000)
        ))
        returning id, words
    )
    select array(select id from gone), array(select unnest(words) from gone) into leaving, removed;

    with new as (
        insert into memories
        select target.scope, id, key, value::json, document::jsonb, search_words(content, mark),
            to_timestamp(updated_at), to_timestamp(expires_at)
        from json_to_recordset(changes) as change (
            id bigint, key text, value text, document text, content text, updated_at float8, expires_at float8
        )
        where value is not null
        returning id, words
    )
    select array(select id from new), array(select unnest(words) from new) into arriving, added;

    insert into memory_words as old
    select target.scope, word, sum(change)
    from (select unnest(added), 1 union all select unnest(removed), -1) as counted (word, change)
    group by word having sum(change) <> 0
    on conflict (scope, word) do update set memories = old.memories + excluded.memories;
    delete from memory_words where scope = target.scope and word = any(removed) and memories = 0;

    update memory_scopes
    set sequence = target.sequence, events = target.events, size = size + cardinality(arriving) - cardinality(leaving)
    where scope = target.scope;
    return true;
end
$$;
