import asyncio
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import nats
import pytest

from tests.support.system import System
from tests.support.waiting import until
from tests.topics.test_topics import has_runs, listener, runs_of
from threadline import Schedule, workflow
from threadline.bus.nats import NatsBus
from threadline.client import Client
from threadline.core.thread import Address
from threadline.errors import ConflictError, InvalidError, NotFoundError
from threadline.schedules import clock, firing
from threadline.schedules.changes import wind
from threadline.store import Store
from threadline.store.journals import START
from threadline.store.registry import CLOCK
from threadline.store.schedules import ScheduleSet
from threadline_cli.stack.servers import NatsServer

EACH_SECOND = "* * * * * *"


def gated(name):
    @workflow(name=name)
    async def wait(ctx, input):
        return await ctx.signal("go")

    return wait


async def skipped(client, name):
    last = (await client.get_schedule(name)).last
    return last and last.skipped


async def clocks_have_ended(system):
    runs = [await system.client.get(each.run, each.run) for each in await runs_of(system.store, CLOCK)]
    return all(run.status == "completed" for run in runs)


async def test_a_tick_starts_one_run_among_workers_and_its_clock_moves_to_new_threads(system, monkeypatch):
    monkeypatch.setattr(clock, "TICKS_PER_LEG", 2)
    job = listener("job", schedules={"often": Schedule(EACH_SECOND, "x", overlap="allow", user="ann")})
    await system.start(job, services=[], lease=0.5)
    await asyncio.gather(*(system.add("agent") for _ in range(3)))
    await until(lambda: has_runs(system.store, "job", 2))
    await system.crash("agent")
    await until(lambda: has_runs(system.store, "job", 4))
    with pytest.raises(ConflictError, match="declares"):
        await system.client.delete_schedule("job:often")

    assert (await system.client.pause_schedule("job:often")).next is None
    await system.add("agent")
    await until(lambda: clocks_have_ended(system))
    runs = await runs_of(system.store, "job")
    assert len({run.metadata["due"] for run in runs}) == len(runs)
    assert {(run.input, run.user) for run in runs} == {("x", "ann")}
    assert max(each.input.get("number", 1) for each in await runs_of(system.store, CLOCK)) >= 3

    await system.client.resume_schedule("job:often")
    await until(lambda: has_runs(system.store, "job", len(runs) + 1))
    system.deploy(listener("job"))
    await system.add("agent")
    assert await system.client.schedules() == []


async def test_each_rule_for_overlaps(system, monkeypatch):
    monkeypatch.setattr(firing, "MAX_QUEUED", 3)
    rules = ("skip", "queue", "cancel", "allow")
    await system.start(*map(gated, rules), services=["agent"])
    client, store = system.client, system.store
    for rule in rules:
        await client.set_schedule(rule, rule, Schedule(EACH_SECOND, None, overlap=rule))
    assert "3 runs have got in line" in await until(lambda: skipped(client, "queue"))
    assert "had not ended" in await until(lambda: skipped(client, "skip"))
    for rule in ("cancel", "allow"):
        await until(lambda rule=rule: has_runs(store, rule, 3))
    first = (await client.get_schedule("skip")).last
    assert [len(await runs_of(store, rule)) for rule in ("skip", "queue")] == [1, 1]
    await client.signal(first.thread, first.run, "go")
    await until(lambda: has_runs(store, "skip", 2))

    for rule in rules:
        assert await client.delete_schedule(rule)
    await until(lambda: clocks_have_ended(system))
    for count in (1, 2, 3):
        await until(lambda count=count: has_runs(store, "queue", count))
        [*earlier, child] = await runs_of(store, "queue")
        assert len(earlier) == count - 1
        await client.signal(child.run, child.run, "go")
    for rule, status in (("cancel", "cancelled"), ("allow", "running")):
        earlier = (await runs_of(store, rule))[:-1]
        assert {(await client.get(firing.thread_of(each.run), each.run)).status for each in earlier} == {status}


async def test_ticks_missed_while_everything_was_down_lead_to_one_run_or_none(tmp_path, monkeypatch):
    monkeypatch.setattr(firing, "LATE_SECONDS", 1)
    with NatsServer(tmp_path / "nats") as server, ExitStack() as exits:

        async def open_store():
            await (store := Store(await NatsBus.connect(server.url))).declare()
            return store

        system = System(open_store, tmp_path, exits)
        try:
            await system.start(listener("once"), listener("skip"), services=["agent"], lease=0.5)
            first = int(time.time()) + 3
            cron = f"{first % 60},{(first + 1) % 60} * * * * *"
            for rule in ("once", "skip"):
                await system.client.set_schedule(rule, rule, Schedule(cron, None, missed=rule, overlap="allow"))
            await until(lambda: has_runs(system.store, CLOCK, 2))
            await system.crash("agent")
            server.kill()
            await until(lambda: time.time() > first + 2.1)
            await asyncio.to_thread(server.start)
            await until(lambda: system.store.bus.is_connected)
            await system.add("agent")
            assert await until(lambda: skipped(system.client, "skip")) == "It was missed."
            [run] = await until(lambda: runs_of(system.store, "once"))
            assert datetime.fromisoformat(run.metadata["due"]).timestamp() == first + 1
            assert await runs_of(system.store, "skip") == []
        finally:
            await system.close()
            await system.store.bus.close()


async def test_a_schedule_goes_on_though_its_writer_died_halfway_and_belongs_to_its_tenant(system):
    await system.start(listener("job"), services=["agent"])
    acme = Client(system.store, "acme")
    await wind(acme, ScheduleSet("s", "job", Schedule(EACH_SECOND, 1), "c1"), START)
    await until(lambda: has_runs(system.store, "job", 1))
    [listed] = await acme.schedules()
    assert (await acme.get(listed.last.thread, listed.last.run, wait=None)).output == "job got 1"
    with pytest.raises(NotFoundError):
        await system.client.pause_schedule("s")


async def test_a_delayed_start_outlasts_its_worker_and_can_be_called_off(system):
    await system.start(listener("job", input=int), services=["agent"], lease=0.5)
    client, due = system.client, datetime.now(UTC) + timedelta(seconds=1)
    soon = await client.run_later("job", 1, at=due, id="soon")
    never = await client.run_later("job", 2, delay=timedelta(days=30))
    await system.crash("agent")
    await system.add("agent")
    assert (await client.cancel(never.thread, never.id)).status == "cancelled"
    again = await client.run_later("job", 1, at=due, id="soon", wait=None)
    assert (again.thread, again.output) == (soon.thread, "job got 1") and datetime.now(UTC) >= due
    assert len(await runs_of(system.store, "job")) == 1
    for wrong in ({}, {"at": datetime.now()}, {"delay": -1}, {"delay": 1, "at": due}):
        with pytest.raises(InvalidError):
            await client.run_later("job", 1, **wrong)
    with pytest.raises(InvalidError, match="does not fit"):
        await client.set_schedule("s", "job", Schedule("@daily", "one"))
    with pytest.raises(NotFoundError):
        await client.run_later("nobody", 1, delay=1)


async def test_the_inbox_refuses_schedule_headers(store, nats_url):
    subject = store.subjects.inbox(Address("default", "t"), "a", "command")
    headers = {"Nats-Schedule": "@every 1s", "Nats-Schedule-Target": subject.replace("command", "internal")}
    async with await nats.connect(nats_url) as plain:
        with pytest.raises(nats.js.errors.APIError, match="schedules"):
            await plain.jetstream().publish(subject, b"{}", headers=headers)
