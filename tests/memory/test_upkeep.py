"""What the memory service does between requests."""

import asyncio

import pytest
from structlog.testing import capture_logs

from tests.support.waiting import until
from threadline.archive.restoring import restore
from threadline.core.thread import Address
from threadline.memory.requests import Remember, Scope
from threadline_memory import database, service, upkeep
from threadline_memory.scopes import Scopes


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(upkeep, "PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(service, "WATCH_SECONDS", 0.02)


@pytest.fixture
def failures(monkeypatch):
    """One for each statement that has found no tables."""
    failures, rows = [], database.Database.rows

    async def counted(*arguments):
        try:
            return await rows(*arguments)
        except database.MissingTableError as error:
            failures.append(error)
            raise

    monkeypatch.setattr(database.Database, "rows", counted)
    return failures


async def test_a_projector_that_starts_later_is_no_cause_for_a_warning(bare, failures):
    with capture_logs() as logs:
        await bare.add()
        await until(lambda: len(failures) > 10)
        await bare.add_projector()
        await bare.client.memory(user="ann").remember("diet", "Vegan.")
    assert "not in Postgres yet" not in str(logs)


async def test_one_that_never_starts_is(bare, monkeypatch):
    monkeypatch.setattr(service, "START_SECONDS", 0.05, raising=False)
    with capture_logs() as logs:
        await bare.add()
        await until(lambda: "not in Postgres yet" in str(logs))


async def test_after_a_restore_the_tables_fill_again_though_nobody_asks(bare):
    store = bare.store
    for _ in range(5):  # A restored log has no gaps, so its sequences are lower.
        gap = await store.bus.append(store.subjects.log(Address("default", "gone")), b"{}")
        await store.bus.delete(store.subjects.LOG, gap)
    await bare.add_projector()
    replica = await bare.add()
    await bare.client.memory(user="ann").remember("diet", "Vegan.")
    await bare.tables.caught_up()
    await replica.aclose()
    await store.bus.request(f"$JS.API.STREAM.DELETE.{store.subjects.LOG}", b"", 5)
    await store.declare()

    with capture_logs() as logs:
        bare.tables.rows("update memory_scopes set sequence = 1")  # So that it says when it has read the old commits.
        await bare.add()
        await until(lambda: "passed over a scope" in str(logs))
    assert (await restore(store, bare.url)).journals == 1
    await bare.tables.become("select key from memories", ["diet"])


async def test_a_slow_write_reaches_the_tables_though_its_request_was_given_up(services):
    tables, pool = services.tables, database.Database(services.url, services.store.subjects.namespace)
    await tables.become("select count(*) from memories", [0])
    await pool.open()
    with tables.connect() as holder, holder.transaction():
        holder.execute("lock memory_words")
        write = Scopes(services.store, pool).write(Scope("default", "user", "ann"), Remember("1", {"diet": "Vegan."}))
        request = asyncio.create_task(write)
        await tables.become("select count(*) from pg_locks where relation = 'memory_words'::regclass", [2])
        request.cancel()
        await asyncio.wait([request])
    await tables.become("select key from memories", ["diet"])
    await pool.close()
