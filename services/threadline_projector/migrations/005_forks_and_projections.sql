-- A fork begins with a copy of its source's events. What had already happened there is marked as inherited.
alter table threads add forked_from text collate "C", add forked_event bigint;
alter table run_records add inherited boolean not null default false;
alter table steps add inherited boolean not null default false;

create or replace view runs as
select
    r.tenant, r.thread, r.run, r.agent,
    case
        when r.state in ('queued', 'running')
            and exists (
                select from waiting w
                where (w.thread, w.tenant, w.run) = (r.thread, r.tenant, coalesce(r.joined, r.run))
            )
        then 'waiting'
        else r.state
    end as status,
    r.input::jsonb as input, r.output, r.stop_reason, r.error, r.user_id, r.metadata, r.options, r.joined,
    r.parent_thread, r.parent_run, r.parent_step,
    -- As subqueries, these cost nothing unless they are selected.
    (select coalesce(sum(s.input_tokens), 0) from steps s
        where (s.thread, s.tenant, s.run) = (r.thread, r.tenant, r.run)) as input_tokens,
    (select coalesce(sum(s.output_tokens), 0) from steps s
        where (s.thread, s.tenant, s.run) = (r.thread, r.tenant, r.run)) as output_tokens,
    (select coalesce(sum(s.cache_read_tokens), 0) from steps s
        where (s.thread, s.tenant, s.run) = (r.thread, r.tenant, r.run)) as cache_read_tokens,
    (select coalesce(sum(s.cache_write_tokens), 0) from steps s
        where (s.thread, s.tenant, s.run) = (r.thread, r.tenant, r.run)) as cache_write_tokens,
    -- A sum that skipped the unknown prices would pass for the whole cost.
    (select case when count(s.cost) = count(s.input_tokens) then coalesce(sum(s.cost), 0) end from steps s
        where (s.thread, s.tenant, s.run) = (r.thread, r.tenant, r.run)) as cost,
    r.queued_at, r.started_at, r.ended_at, r.inherited
from run_records r;

create or replace view rulings as
select tenant, thread, run, step, name as phase, effect ->> 'of' as of_step, effect ->> 'tool' as tool,
    case status when 'completed' then coalesce(result ->> 'verdict', 'pass') else 'failed' end as verdict,
    coalesce(result ->> 'reason', error ->> 'message') as reason,
    array(select jsonb_array_elements_text(result -> 'by')) as hooks,
    coalesce(result - '{kind,by,verdict,reason,metrics}'::text[], '{}') as changes,
    coalesce(result -> 'metrics', '{}') as metrics,
    started_at, ended_at, inherited
from steps
where kind = 'hook' and ended_at is not null;

create or replace view decisions as
select tenant, thread, run, step, effect ->> 'id' as id, effect ->> 'reason' as kind, effect ->> 'text' as text,
    name as tool, effect -> 'arguments' as arguments,
    case
        when status = 'failed' then error ->> 'code'
        when result -> 'approve' = 'true' then 'approved'
        when result -> 'approve' = 'false' then 'denied'
        else 'answered'
    end as outcome,
    result - '{kind,by,reason}'::text[] as answer, result ->> 'by' as decided_by, result ->> 'reason' as reason,
    started_at as asked_at, ended_at as decided_at, inherited
from steps
where kind = 'ask' and ended_at is not null;

-- Each of the users' projections keeps its position in its own schema, which is named after the namespace.
create function projections(namespace text default current_schema())
returns table (name text, sequence bigint, updated_at timestamptz, error text) language plpgsql stable as $$
declare
    home text;
begin
    for home in
        select nspname from pg_class join pg_namespace on pg_namespace.oid = relnamespace
        where relname = '_projection' and starts_with(nspname, namespace || '_') order by nspname
    loop
        return query
        execute format('select name, sequence, updated_at, error from %I._projection where namespace = $1', home)
        using namespace;
    end loop;
end
$$;
