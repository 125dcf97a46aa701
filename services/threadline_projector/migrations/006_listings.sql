-- A tenant's threads and runs, newest first. Other filters read along these, so that a run pays for no more indexes.
create index threads_by_activity on threads (tenant, updated_at, thread);
create index run_records_by_age on run_records (tenant, queued_at, thread, run);
