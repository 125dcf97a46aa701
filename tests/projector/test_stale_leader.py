from structlog.testing import capture_logs

from tests.projector.conftest import finish_runs
from threadline_projector.service import serve

COMPLETED = "select count(*) from runs where status = 'completed'"


async def test_a_leader_that_is_a_moment_behind_postgres_is_not_taken_for_a_new_log(
    store, database_url, tables, monkeypatch
):
    truth, doubted = store.bus.next, set()

    async def behind_at_first(stream, pattern, after):
        if after in doubted:
            return await truth(stream, pattern, after)
        doubted.add(after)
        return None

    with capture_logs() as logs:
        async with serve(store, database_url):
            await finish_runs(store, "early")
            await tables.become(COMPLETED, [1])
            monkeypatch.setattr(store.bus, "next", behind_at_first)
            await finish_runs(store, "late")
            await tables.become(COMPLETED, [2])
    assert doubted and "replaced" not in str(logs)
