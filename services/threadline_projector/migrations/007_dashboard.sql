-- The console reads the runs that ended in a period, and those that go on, whose `ended_at` is null.
create index run_records_by_end on run_records (tenant, ended_at);
create index run_records_by_agent on run_records (tenant, agent, ended_at, queued_at);

create index memory_scopes_by_owner on memory_scopes (tenant, kind, owner);
