-- docs/tables.md describes these. A released migration never changes: add a file with the next number.
--
-- Each table has its primary key and little else, since every index is paid for on every run. Ids are compared as
-- bytes ("C"), which is quicker than by language. A column that only a row's first event sets may be null, because
-- that event may have been in a commit that could not be read.

create table progress (
    stream text primary key,
    sequence bigint not null default 0,
    updated_at timestamptz not null default now(),
    halted text
);
insert into progress (stream) values ('log'), ('blobs');

create table commits (
    sequence bigint primary key,
    subject text not null,
    data bytea not null
);

create table blobs (
    subject text collate "C" not null,
    sequence bigint not null,
    data bytea not null,
    -- A B-tree refuses a long key, and nothing may keep a blob out.
    exclude using hash (subject with =)
);

create table problems (
    sequence bigint primary key,
    tenant text collate "C" not null,
    thread text collate "C" not null,
    code text not null,
    detail text not null
);

create table threads (
    tenant text collate "C",
    thread text collate "C",
    agent text,
    last_event bigint not null,
    created_at timestamptz not null,
    updated_at timestamptz not null,
    forked_from text collate "C",
    forked_event bigint,
    primary key (thread, tenant)
);
-- Listings read along this and run_records_by_age, whatever they filter by, so that a run pays for no more indexes.
create index threads_by_activity on threads (tenant, updated_at, thread);

-- What a run's own events say. The view `runs` adds what follows from its steps.
create table run_records (
    tenant text collate "C",
    thread text collate "C",
    run text collate "C",
    agent text,
    state text not null,
    input json, -- Not jsonb, which would reorder the keys that the model read.
    output jsonb,
    stop_reason text,
    error jsonb,
    user_id text,
    metadata jsonb,
    options jsonb,
    queued_at timestamptz,
    started_at timestamptz,
    ended_at timestamptz,
    started_event bigint, -- Null if hooks held the input, which is then in history_edits.
    ended_event bigint,
    note text,
    joined text collate "C",
    parent_thread text collate "C",
    parent_run text collate "C",
    parent_step text collate "C",
    inherited boolean not null default false, -- A fork has it from its source, where it had ended.
    primary key (thread, tenant, run)
);

create index run_records_by_parent on run_records (parent_thread, tenant) where parent_thread is not null;
create index run_records_by_age on run_records (tenant, queued_at, thread, run);
-- The console reads the runs that ended in a period, and those that go on, whose `ended_at` is null.
create index run_records_by_end on run_records (tenant, ended_at);
create index run_records_by_agent on run_records (tenant, agent, ended_at, queued_at);

create table steps (
    tenant text collate "C",
    thread text collate "C",
    run text collate "C",
    step text collate "C",
    kind text,
    name text,
    status text,
    attempt integer,
    waiting_for text,
    effect jsonb,
    result jsonb,
    error jsonb,
    late_report jsonb,
    input_tokens numeric, -- A provider can report any number.
    output_tokens numeric,
    cache_read_tokens numeric,
    cache_write_tokens numeric,
    cost numeric,
    started_at timestamptz,
    ended_at timestamptz,
    started_event bigint,
    inherited boolean not null default false,
    primary key (thread, tenant, run, step)
);

-- The messages that no run or step accounts for: inputs that hooks held, reminders, repair requests, applied prompts,
-- and histories that were set.
create table history_edits (
    tenant text collate "C",
    thread text collate "C",
    event bigint,
    run text collate "C" not null,
    replaces boolean not null,
    messages jsonb not null,
    created_at timestamptz not null,
    primary key (thread, tenant, event)
);

create table summaries (
    tenant text collate "C",
    thread text collate "C",
    event bigint,
    run text collate "C" not null,
    first_position bigint not null,
    last_position bigint not null,
    text text not null,
    created_at timestamptz not null,
    primary key (thread, tenant, event)
);

create table state_changes (
    tenant text collate "C",
    thread text collate "C",
    event bigint,
    run text collate "C" not null,
    step text collate "C",
    patch jsonb not null,
    created_at timestamptz not null,
    primary key (thread, tenant, event)
);

create table state_conflicts (
    tenant text collate "C",
    thread text collate "C",
    event bigint,
    run text collate "C" not null,
    step text collate "C" not null,
    path text not null,
    found jsonb,
    wanted jsonb,
    applied boolean not null,
    created_at timestamptz not null,
    primary key (thread, tenant, event)
);

create table waiting (
    tenant text collate "C",
    thread text collate "C",
    run text collate "C",
    step text collate "C",
    id text collate "C" not null,
    kind text not null,
    agent text,
    text text not null,
    tool text,
    arguments jsonb,
    since timestamptz not null,
    schema jsonb,
    expires timestamptz,
    origin jsonb,
    primary key (thread, tenant, run, step)
);
create index waiting_by_age on waiting (tenant, since, id);
