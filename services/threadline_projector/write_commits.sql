-- A batch and its position, in one statement. The server needs nothing more from the client to finish it, so a
-- replica that freezes holds no lock. Nothing is written unless `moved` finds the position that the batch follows.
with moved as (
    update progress set sequence = %(through)s, updated_at = now(), halted = null
    where stream = 'log' and sequence = %(after)s and (select max(version) from migrations) = %(version)s
    returning sequence
), new_commits as (
    insert into commits (sequence, subject, data)
    select * from unnest(%(sequences)s::bigint[], %(subjects)b::text[], %(data)b::bytea[])
    where exists (select from moved)
), new_problems as (
    insert into problems
    select * from jsonb_populate_recordset(null::problems, %(problems)b)
    where exists (select from moved)
), changed_threads as (
    insert into threads as old (tenant, thread, agent, last_event, created_at, updated_at, forked_from, forked_event)
    select tenant, thread, agent, last_event, to_timestamp(created_at), to_timestamp(updated_at), forked_from, forked_event
    from jsonb_to_recordset(%(threads)b) as change (
        tenant text, thread text, agent text, last_event bigint, created_at float8, updated_at float8,
        forked_from text, forked_event bigint
    )
    where exists (select from moved)
    on conflict (thread, tenant) do update set
        agent = excluded.agent,
        last_event = excluded.last_event,
        updated_at = excluded.updated_at
), changed_runs as (
    insert into run_records as old (
        tenant, thread, run, agent, state, input, output, stop_reason, error, user_id, metadata, options,
        queued_at, started_at, ended_at, started_event, ended_event, note, joined,
        parent_thread, parent_run, parent_step, inherited
    )
    select tenant, thread, run, agent, state, input, output, stop_reason, error, user_id, metadata, options,
        to_timestamp(queued_at), to_timestamp(started_at), to_timestamp(ended_at), started_event, ended_event, note,
        joined, parent_thread, parent_run, parent_step, inherited is true
    from json_to_recordset(%(runs)b) as change (
        tenant text, thread text, run text, agent text, state text, input json, output jsonb, stop_reason text,
        error jsonb, user_id text, metadata jsonb, options jsonb, queued_at float8, started_at float8, ended_at float8,
        started_event bigint, ended_event bigint, note text, joined text,
        parent_thread text, parent_run text, parent_step text, inherited boolean
    )
    where exists (select from moved)
    on conflict (thread, tenant, run) do update set
        state = excluded.state,
        output = excluded.output,
        stop_reason = excluded.stop_reason,
        error = excluded.error,
        started_at = coalesce(excluded.started_at, old.started_at),
        ended_at = excluded.ended_at,
        ended_event = excluded.ended_event,
        note = excluded.note,
        joined = coalesce(excluded.joined, old.joined),
        started_event = coalesce(excluded.started_event, old.started_event)
), changed_steps as (
    insert into steps as old (
        tenant, thread, run, step, kind, name, status, attempt, waiting_for, effect, result, error, late_report,
        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost, started_at, ended_at, started_event,
        inherited
    )
    select tenant, thread, run, step, kind, name, status, attempt, waiting_for, effect, result, error, late_report,
        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost,
        to_timestamp(started_at), to_timestamp(ended_at), started_event, inherited is true
    from jsonb_to_recordset(%(steps)b) as change (
        tenant text, thread text, run text, step text, kind text, name text, status text, attempt integer,
        waiting_for text, effect jsonb, result jsonb, error jsonb, late_report jsonb,
        input_tokens numeric, output_tokens numeric, cache_read_tokens numeric, cache_write_tokens numeric,
        cost numeric, started_at float8, ended_at float8, started_event bigint, inherited boolean
    )
    where exists (select from moved)
    on conflict (thread, tenant, run, step) do update set
        name = coalesce(excluded.name, old.name),
        status = coalesce(excluded.status, old.status),
        attempt = coalesce(excluded.attempt, old.attempt),
        waiting_for = case when excluded.status is null then old.waiting_for else excluded.waiting_for end,
        result = coalesce(excluded.result, old.result),
        error = case when excluded.status is null then old.error else excluded.error end,
        late_report = coalesce(excluded.late_report, old.late_report),
        input_tokens = case when not old.inherited then coalesce(excluded.input_tokens, old.input_tokens) end,
        output_tokens = case when not old.inherited then coalesce(excluded.output_tokens, old.output_tokens) end,
        cache_read_tokens =
            case when not old.inherited then coalesce(excluded.cache_read_tokens, old.cache_read_tokens) end,
        cache_write_tokens =
            case when not old.inherited then coalesce(excluded.cache_write_tokens, old.cache_write_tokens) end,
        cost = case when not old.inherited then coalesce(excluded.cost, old.cost) end,
        ended_at = coalesce(excluded.ended_at, old.ended_at)
), new_edits as (
    insert into history_edits (tenant, thread, event, run, replaces, messages, created_at)
    select tenant, thread, event, run, replaces, messages, to_timestamp(created_at)
    from jsonb_to_recordset(%(edits)b) as change (
        tenant text, thread text, event bigint, run text, replaces boolean, messages jsonb, created_at float8
    )
    where exists (select from moved)
), new_summaries as (
    insert into summaries (tenant, thread, event, run, first_position, last_position, text, created_at)
    select tenant, thread, event, run, first_position, last_position, text, to_timestamp(created_at)
    from jsonb_to_recordset(%(summaries)b) as change (
        tenant text, thread text, event bigint, run text, first_position bigint, last_position bigint, text text,
        created_at float8
    )
    where exists (select from moved)
), new_state_changes as (
    insert into state_changes (tenant, thread, event, run, step, patch, created_at)
    select tenant, thread, event, run, step, patch, to_timestamp(created_at)
    from jsonb_to_recordset(%(state_changes)b) as change (
        tenant text, thread text, event bigint, run text, step text, patch jsonb, created_at float8
    )
    where exists (select from moved)
), new_conflicts as (
    insert into state_conflicts (tenant, thread, event, run, step, path, found, wanted, applied, created_at)
    select tenant, thread, event, run, step, path, found, wanted, applied, to_timestamp(created_at)
    from jsonb_to_recordset(%(conflicts)b) as change (
        tenant text, thread text, event bigint, run text, step text, path text, found jsonb, wanted jsonb,
        applied boolean, created_at float8
    )
    where exists (select from moved)
), new_waiting as (
    insert into waiting (tenant, thread, run, step, id, kind, agent, text, tool, arguments, since, schema, expires, origin)
    select tenant, thread, run, step, id, kind, agent, text, tool, arguments, to_timestamp(since),
        schema, to_timestamp(expires), origin
    from jsonb_to_recordset(%(waiting)b) as change (
        tenant text, thread text, run text, step text, id text, kind text, agent text, text text, tool text,
        arguments jsonb, since float8, schema jsonb, expires float8, origin jsonb
    )
    where exists (select from moved)
), settled as (
    delete from waiting
    using jsonb_array_elements(%(settled)b) as key
    where (tenant, thread, run, step) = (key ->> 0, key ->> 1, key ->> 2, key ->> 3)
        and jsonb_array_length(%(settled)b) > 0
        and exists (select from moved)
)
select from moved
