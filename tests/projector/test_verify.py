"""Comparing the log with Postgres, and waking stranded threads."""

import asyncio

import pytest

from tests.projector.conftest import bury, finish_runs
from tests.projector.histories import History
from tests.support.waiting import until
from threadline import Agent, workflow
from threadline.archive.restoring import restore
from threadline.core.draft import Draft
from threadline.core.events import IMPORTING
from threadline.core.thread import Address
from threadline.store.reading import scan
from threadline_projector import verify as module
from threadline_projector.service import serve
from threadline_projector.verify import verify


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(module, "SECOND_LOOK_SECONDS", 0.1)


def found(result):
    return sorted((each.kind, each.thread) for each in result.findings)


async def test_each_difference_is_named_and_an_erasure_is_none(store, database_url, tables, monkeypatch):
    await finish_runs(store, "missing", "extra", "differing", "erased")
    for name in ("b-missing", "b-extra", "b-differing", "b-erased"):
        await History(name).start("x" * 600_000).reply().save(store)
    async with serve(store, database_url):
        await tables.caught_up()
        sound = await verify(store, database_url)
    assert (sound.is_sound, sound.commits, sound.blob_pieces, sound.behind) == (True, 16, 8, 0)

    tables.rows("""
        delete from commits where sequence = 1; update commits set data = 'x' where sequence = 5;
        delete from blobs where sequence = 1; update blobs set data = 'x' where sequence = 5
    """)
    await store.bus.delete(store.subjects.LOG, 3)
    await store.bus.delete(store.subjects.BLOBS, 3)
    await bury(store, "erased")
    await bury(store, "b-erased")
    monkeypatch.setattr(module, "STALL_SECONDS", 0)
    result = await verify(store, database_url)

    assert found(result) == [
        ("differing_blob", "b-differing"),
        ("differing_commit", "differing"),
        ("extra_blob", "b-extra"),
        ("extra_commit", "extra"),
        ("missing_blob", "b-missing"),
        ("missing_commit", "missing"),
        ("stalled", None),
        ("unreadable_commit", "b-extra"),
    ]
    assert (result.is_sound, result.behind) == (False, 2)


async def test_a_lost_log_and_lost_tables_are_findings(store, database_url, tables, monkeypatch):
    assert found(await verify(store, database_url)) == [("no_tables", None)]
    await finish_runs(store, "a", "b")
    async with serve(store, database_url):
        await tables.caught_up()
    await store.bus.request(f"$JS.API.STREAM.DELETE.{store.subjects.LOG}", b"", 5)
    await store.declare()
    monkeypatch.setattr(module, "MAX_FINDINGS", 3)
    result = await verify(store, database_url)
    assert (result.counts, len(result.findings)) == ({"extra_commit": 4}, 3)


helper = Agent("helper")


@workflow
async def napper(ctx, seconds: float) -> str:
    await ctx.sleep(seconds)
    return "Awake."


@workflow
async def parent(ctx, seconds: float) -> str:
    return await ctx.call(helper, "Hi") + await ctx.call(napper, seconds)


@workflow
async def boss(ctx, text: str) -> str:
    return await ctx.call(helper, text)


@pytest.fixture
async def live(system, store, database_url):
    async with serve(store, database_url):
        yield await system.start(helper, napper, parent, boss)


async def lose(store, stream, pattern=">"):
    async for stored in scan(store.bus, stream, pattern, 0):
        await store.bus.delete(stream, stored.sequence)


async def rests(store, thread):
    async def is_at_rest():
        head = await store.log.head(Address("default", thread))
        return head and head.commit.lease is None and not await store.inbox.newest(Address("default", thread), None)

    await until(is_at_rest)


async def wakes(live, database_url, run, kind):
    for wake in (False, True):
        result = await verify(live.store, database_url, wake=wake)
        assert (found(result), result.is_sound) == ([(kind, run.thread)], wake)
    assert (await live.client.get(run.thread, run.id, wait=30)).status == "completed"
    assert found(await verify(live.store, database_url)) == []


async def test_nothing_is_found_on_a_busy_system(live, database_url):
    asleep = await live.client.run("parent", 3600, wait=0)

    async def work():
        for _ in range(4):
            assert (await live.client.run("parent", 0.05)).status == "completed"

    load = asyncio.gather(*(work() for _ in range(6)))
    while not load.done():
        assert found(await verify(live.store, database_url)) == []
    await load
    await rests(live.store, asleep.thread)
    assert (await verify(live.store, database_url)).unfinished_threads >= 2


async def test_a_thread_whose_inbox_message_was_lost_is_woken(live, database_url):
    await live.stop("llm")
    run = await live.client.run("helper", "Hi", wait=0)
    await until(lambda: live.store.log.head(Address("default", run.thread)))
    await live.crash("agent")
    assert found(await verify(live.store, database_url)) == []
    await lose(live.store, live.store.subjects.INBOX)
    await live.add("llm")
    await live.add("agent")
    await wakes(live, database_url, run, "stranded")


async def test_a_lost_timer_is_set_again(live, database_url):
    run = await live.client.run("napper", 2, wait=0)
    await rests(live.store, run.thread)
    await live.stop("agent")  # So the timer is lost either before it fires, or after.
    await lose(live.store, live.store.subjects.TIMERS)
    await lose(live.store, live.store.subjects.INBOX)
    await live.add("agent")
    await wakes(live, database_url, run, "lost_timer")


@pytest.mark.parametrize("letter", ["start", "outcome"])
async def test_a_lost_letter_between_parent_and_child_is_sent_again(live, database_url, letter):
    async def only(*agents):
        await live.stop("agent")
        live.deploy(*agents)
        await live.add("agent")

    await only(boss)
    run = await live.client.run("boss", "Hi", wait=0)
    await rests(live.store, run.thread)
    if letter == "outcome":
        await only(helper)
        (child,) = (await live.store.log.recording(Address("default", run.thread))).children
        await rests(live.store, child)
    assert found(await verify(live.store, database_url)) == []
    await lose(live.store, live.store.subjects.INBOX)
    await only(boss, helper)
    await wakes(live, database_url, run, "lost_letter")


async def test_what_a_restore_has_paused_or_not_finished_is_not_woken(live, database_url, tables):
    store, subjects = live.store, live.store.subjects
    await live.stop("agent")
    live.deploy(boss, napper)
    await live.add("agent")
    for agent, input in (("boss", "Hi"), ("napper", 3600)):
        await rests(store, (await live.client.run(agent, input, wait=0)).thread)
    await live.stop("agent")
    await tables.caught_up()
    for stream in (subjects.LOG, subjects.INBOX, subjects.TIMERS):
        await store.bus.request(f"$JS.API.STREAM.DELETE.{stream}", b"", 5)
    assert len((await restore(store, database_url)).paused) == 2
    fold = await store.log.load(Address("default", "half"), None)
    await store.log.append(fold, Draft(fold.thread, 0), agent="boss", cursor=0, lease=IMPORTING)
    await tables.caught_up()
    await tables.become("select count(*) from progress where halted is not null", [0])

    result = await verify(store, database_url, wake=True)
    assert (found(result), result.woken, result.unfinished_threads) == ([("unfinished_import", "half")], 0, 3)
