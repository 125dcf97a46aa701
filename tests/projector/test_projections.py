"""Users' own projections."""

import asyncio
import threading
from contextlib import AsyncExitStack, suppress

import psycopg
import pytest
from structlog.testing import capture_logs

from tests.projector.conftest import bury, finish_runs
from tests.projector.histories import History
from tests.support.waiting import until
from threadline import App, projection
from threadline.client import Client
from threadline.errors import SetupError
from threadline_projector.rebuild import rebuild
from threadline_projector.service import serve
from threadline_projector.verify import verify

TABLES = "create table seen (tenant text, thread text, id bigint, type text, inherited boolean)"
ERROR = "select error from projections()"


def recorder(after=None, tables=TABLES, name="audit"):
    @projection(tables, name=name)
    async def record(event, db):
        row = [event.tenant, event.thread, event.id, event.type, event.inherited]
        await db.execute("insert into seen values (%s, %s, %s, %s, %s)", row)
        if after:
            await after(event, db)

    return record


@pytest.fixture
def seen(store):
    return f"{store.subjects.namespace}_audit.seen"


def completed(seen):
    return f"select thread from {seen} where type = 'run.completed' order by 1"


async def test_replicas_apply_each_event_once_from_the_start_though_some_tries_fail(
    open_store, store, database_url, tables, seen
):
    source = await History("old").start("x" * 600_000).reply().save(store)
    fork = await source.fork("fork").start(id="r2").reply().save(store)
    failures = {("old", 2), ("new1", 3)}

    async def flaky(event, db):
        with suppress(KeyError):
            failures.remove((event.thread, event.id))
            raise OSError("Not now.")

    async with AsyncExitStack() as replicas:
        for _ in range(3):
            await replicas.enter_async_context(serve(await open_store(), database_url, projections=[recorder(flaky)]))
        await finish_runs(store, "new1", "new2")
        await tables.become(completed(seen), ["fork", "fork", "new1", "new2", "old"])

    assert not failures
    for history in (source, fork):
        ids = tables.column(f"select id from {seen} where thread = '{history.address.thread}' order by ctid")
        assert ids == list(range(1, history.thread.position + 1))
    assert tables.column(f"select count(*) from {seen}") == tables.column("select sum(last_event) from threads")
    assert tables.column(f"select count(*) from {seen} where inherited") == [source.thread.position]


async def raises(db):
    raise ValueError("a customer's words")


async def exits(db):
    raise SystemExit


async def swallows(db):
    with suppress(psycopg.Error):
        await db.execute("select 1 / 0")


@pytest.mark.parametrize("fault", [raises, exits, swallows])
async def test_a_failing_one_stops_at_its_commit_alone_and_goes_on_when_mended(
    store, database_url, tables, seen, fault
):
    async def at_b(event, db):
        if event.thread == "b":
            await fault(db)

    await finish_runs(store, "a", "b", "c")
    with capture_logs() as logs:
        async with serve(store, database_url, projections=[recorder(at_b), recorder(name="other")]):
            await until(lambda: "a projection failed" in str(logs))
            await finish_runs(store, "d")
            await tables.become(completed(seen.replace("audit", "other")), ["a", "b", "c", "d"])
            assert tables.column(f"select distinct thread from {seen}") == ["a"]
            (finding,) = (await verify(store, database_url)).findings
    assert "at event 1 of the thread 'b'" in finding.detail
    assert "customer" not in finding.detail

    async with serve(store, database_url, projections=[recorder()]):
        await tables.become(completed(seen), ["a", "b", "c", "d"])
    assert tables.column(ERROR) == [None, None]


async def test_one_that_blocks_its_thread_holds_up_neither_the_tables_nor_an_erasure(store, database_url, tables, seen):
    is_blocked, release = threading.Event(), threading.Event()

    async def block(event, db):
        is_blocked.set()
        release.wait(30)

    await finish_runs(store, "a")
    async with serve(store, database_url, projections=[recorder(block)]):
        await until(is_blocked.is_set)
        await finish_runs(store, "b")
        await bury(store, "a")
        await tables.become("select thread from threads", ["b"])
        assert tables.column(completed(seen)) == []
        release.set()
        await tables.become(completed(seen), ["b"])


async def test_an_erasure_is_told_and_clears_its_rows_before_the_receipt(store, database_url, tables, seen):
    audit = recorder(tables=f"{TABLES}; create table gone (events bigint)")

    @audit.on_erase
    async def count(erased, db):
        await asyncio.sleep(0.3)  # Long after the built-in tables.
        await db.execute("insert into gone select count(*) from seen where thread = %s", [erased.thread])

    history = await History("a").start().reply().save(store)
    await finish_runs(store, "b")
    async with serve(store, database_url, projections=[audit]):
        await tables.become(completed(seen), ["a", "b"])
        assert (await Client(store).erase("a", database_url=database_url)).remaining == []
        assert tables.column(f"select distinct thread from {seen}") == ["b"]
    assert tables.column(f"select * from {seen.replace('.seen', '.gone')}") == [history.thread.position]


async def test_changed_tables_wait_for_a_rebuild_which_a_failing_one_does_not_spoil(store, database_url, tables, seen):
    await finish_runs(store, "a")
    async with serve(store, database_url, projections=[recorder()]):
        await tables.become(completed(seen), ["a"])
    tables.rows(f"create view public.mine as select thread, type from {seen}")
    wider = recorder(tables=f"{TABLES}; alter table seen add extra int default 7")

    async with serve(store, database_url, projections=[wider]):
        await finish_runs(store, "b")
        await until(lambda: "threadline rebuild --only audit" in str(tables.column(ERROR)))

        built_in, broken = await rebuild(store, database_url, [recorder(lambda event, db: raises(db))])
        assert built_in.error is None
        assert "ValueError in test_projections.py" in broken.error
        assert tables.column(completed(seen)) == ["a"]

        (rebuilt,) = await rebuild(store, database_url, [wider], built_in=False)
        assert (rebuilt.error, rebuilt.events) == (None, built_in.events)
        await finish_runs(store, "c")
        await tables.become(completed("public.mine"), ["a", "b", "c"])
    assert tables.column(f"select distinct extra from {seen}") == [7]


async def test_a_rebuild_beside_a_live_one_neither_loses_nor_repeats_an_event(store, database_url, tables, seen):
    async with serve(store, database_url, projections=[recorder()]):
        rebuilding, names = asyncio.create_task(rebuild(store, database_url, [recorder()])), []
        while not rebuilding.done():
            names.append(f"t{len(names):05}")
            await finish_runs(store, names[-1])
            await asyncio.sleep(0.01)
        assert [each.error for each in await rebuilding] == [None, None]
        await tables.become(completed(seen), names)


async def test_it_is_never_fed_another_log(store, database_url, tables, seen):
    await finish_runs(store, "old")
    async with serve(store, database_url, projections=[recorder()]):
        await tables.become(completed(seen), ["old"])
    await store.bus.request(f"$JS.API.STREAM.DELETE.{store.subjects.LOG}", b"", 5)
    await store.declare()
    await finish_runs(store, "a", "b")
    assert "threadline restore" in (await rebuild(store, database_url, [recorder()], built_in=False))[0].error

    tables.rows(f"drop schema {store.subjects.namespace} cascade")
    async with serve(store, database_url, projections=[recorder()]):
        await until(lambda: "another log" in str(tables.column(ERROR)))
    assert tables.column(completed(seen)) == ["old"]


async def test_somebody_elses_schema_and_bad_sql_are_refused(store, database_url, tables, seen):
    tables.rows(f"create schema {seen.partition('.')[0]} create table theirs (n int)")
    _, taken, bad = await rebuild(store, database_url, [recorder(), recorder(tables="create tabel x", name="bad")])
    assert "did not make" in taken.error
    assert 'syntax error at or near "tabel"' in bad.error
    assert tables.column(f"select count(*) from {seen.replace('.seen', '.theirs')}") == [0]


@pytest.mark.parametrize(
    ("declare", "said"),
    [
        (lambda: projection(raises), "needs the SQL"),
        (lambda: projection(TABLES)(raises), r"async def raises\(event, db\)"),
        (lambda: projection(TABLES, name="plain")(lambda event, db: None), "async def"),
        (lambda: recorder(name='a"; drop'), "lower-case letter"),
        (lambda: App(recorder(), recorder()), "two projections named 'audit'"),
    ],
)
def test_a_mistake_in_a_declaration_says_what_to_write(declare, said):
    with pytest.raises(SetupError, match=said):
        declare()


async def test_an_app_that_cannot_be_imported_does_not_stop_the_tables(store, database_url, tables, tmp_path):
    (tmp_path / "app.py").write_text("import no_such_module")
    await finish_runs(store, "a")
    with capture_logs() as logs:
        async with serve(store, database_url, folder=tmp_path):
            await until(lambda: "no_such_module" in str(logs))
            await tables.become("select thread from threads", ["a"])
