-- What follows from the tables, worked out when it is read. docs/tables.md describes these.

create view runs as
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

create view usage as
select s.tenant, s.thread, s.run, s.step, r.agent, r.user_id, s.name as model, s.input_tokens, s.output_tokens,
    s.cache_read_tokens, s.cache_write_tokens, s.cost,
    coalesce(s.ended_at, s.started_at) as created_at -- A reply that hooks hold is paid for, and has not ended.
from steps s
left join run_records r using (thread, tenant, run)
where s.input_tokens is not null and s.kind <> 'agent'; -- What a child spent is in its own rows too.

-- Only the operations that a `state.changed` holds: to set or remove a key, and to append to a list. The state is
-- worked out when it is read, so that writing needs no knowledge of earlier batches.
create function apply_patch(state jsonb, patch jsonb) returns jsonb language plpgsql immutable strict as $$
declare
    operation jsonb;
    path text[];
    outer_path text[];
begin
    for operation in select jsonb_array_elements(patch) loop
        path := array(
            select replace(replace(key, '~1', '/'), '~0', '~')
            from unnest((string_to_array(operation ->> 'path', '/'))[2:]) as key
        );
        outer_path := path[:cardinality(path) - 1];
        state := case
            when operation ->> 'op' = 'remove' then state #- path
            when jsonb_typeof(state #> outer_path) = 'array'
                then jsonb_insert(state, outer_path || '-1'::text, operation -> 'value', insert_after => true)
            else jsonb_set(state, path, operation -> 'value')
        end;
    end loop;
    return state;
end
$$;
create aggregate patched(jsonb) (sfunc = apply_patch, stype = jsonb, initcond = '{}');

create view states as
select tenant, thread, patched(patch order by event) as state, max(event) as event, max(created_at) as updated_at
from state_changes
group by thread, tenant;

create view rulings as
select tenant, thread, run, step, name as phase, effect ->> 'of' as of_step, effect ->> 'tool' as tool,
    case status when 'completed' then coalesce(result ->> 'verdict', 'pass') else 'failed' end as verdict,
    coalesce(result ->> 'reason', error ->> 'message') as reason,
    array(select jsonb_array_elements_text(result -> 'by')) as hooks,
    coalesce(result - '{kind,by,verdict,reason,metrics}'::text[], '{}') as changes,
    coalesce(result -> 'metrics', '{}') as metrics,
    started_at, ended_at, inherited
from steps
where kind = 'hook' and ended_at is not null;

create view decisions as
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

create view messages as
select
    tenant, thread,
    row_number() over (partition by thread, tenant order by event, place) as position,
    run, role,
    (
        select coalesce(string_agg(piece #>> '{}', case role when 'tool' then E'\n' else '' end order by n), '')
        from jsonb_path_query(
            parts,
            case role when 'tool' then '$[*].parts[*] ? (@.type == "text").text'::jsonpath
                else '$[*] ? (@.type == "text").text' end
        ) with ordinality as found (piece, n)
    ) as text,
    parts, model, created_at
from (
    select tenant, thread, run, started_event as event, 1::bigint as place, 'user' as role,
        jsonb_build_array(jsonb_build_object('type', 'text', 'text', coalesce(input #>> '{}', 'null')))
            || coalesce(options -> 'attachments', '[]') as parts,
        null as model, started_at as created_at
    from run_records
    -- Of the direct calls, only a completion says its input to the model.
    where started_event is not null and coalesce(options #>> '{action,kind}', 'complete') = 'complete'

    union all

    select tenant, thread, run, event, place, message ->> 'role', message -> 'parts', message ->> 'model', created_at
    from history_edits, jsonb_array_elements(messages) with ordinality as added (message, place)

    union all

    select tenant, thread, run, started_event, 1, 'assistant', result #> '{message,parts}', name, ended_at
    from steps
    where kind = 'model' and status = 'completed'

    union all

    select tenant, thread, run, ended_event, 1, 'assistant',
        jsonb_build_array(jsonb_build_object('type', 'text', 'text', note)), null, ended_at
    from run_records
    where note is not null

    union all

    -- The calls in the reply of step n are the steps n.1, n.2... Their results join the conversation together.
    select reply.tenant, reply.thread, reply.run, reply.started_event, 2, 'tool', results.parts, null, results.ended_at
    from steps reply
    cross join lateral (
        select
            jsonb_agg(
                jsonb_build_object('type', 'tool_result', 'call', call -> 'id', 'name', call -> 'name')
                || case s.status
                    when 'completed' then jsonb_build_object('parts', s.result -> 'parts')
                    else jsonb_build_object(
                        'parts', jsonb_build_array(jsonb_build_object('type', 'text', 'text', s.error -> 'message')),
                        'is_error', true
                    )
                end
                order by n
            ) as parts,
            max(s.ended_at) as ended_at,
            every(s.ended_at is not null) as have_ended
        from jsonb_path_query(reply.result, '$.message.parts[*] ? (@.type == "tool_call")')
            with ordinality as calls (call, n)
        left join lateral (
            select status, result, error, ended_at from steps
            where (thread, tenant, run, step) = (reply.thread, reply.tenant, reply.run, reply.step || '.' || n)
            limit 1 -- Keeps this a look-up by key, whatever the planner guesses about the number of calls.
        ) s on true
    ) results
    where reply.kind = 'model' and results.have_ended
) as conversation
where not exists (
    select from history_edits later
    where (later.thread, later.tenant) = (conversation.thread, conversation.tenant)
        and later.replaces and later.event > conversation.event
);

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
