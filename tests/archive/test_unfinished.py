"""A run that had not ended starts nothing where it is imported, repeats nothing, and goes on once it is resumed."""

import asyncio
from collections import Counter

import pytest

from tests.archive.moving import assert_replays, at_rest, ended, exported, messages, take
from tests.support.provider import calls
from tests.support.waiting import until
from threadline import Agent, Schedule, tool, workflow
from threadline.archive.receipts import Paused, PausedSchedule
from threadline.core import events as ev
from threadline.core.commands import Cancel, Start
from threadline.core.thread import Address
from threadline.store.log import Log
from threadline_projector.stranded import examine

T = Address("default", "t")


@workflow
async def echo(ctx, text: str) -> str:
    return text


@workflow
async def waiter(ctx, text: str) -> str:
    return await ctx.signal("go")


@workflow
async def parent(ctx, text: str) -> str:
    return f"got {await ctx.call(waiter, text)}"


async def child_of(system):
    async def started():
        return (await system.client.recording("t")).children

    await at_rest(system)
    return (await until(started))[0]


async def test_a_tree_waits_for_an_operator_and_then_for_its_approval(system, team, elsewhere):
    await elsewhere.start(*system.agents.values(), script=system.script)
    await at_rest(system)
    receipt = await take(elsewhere, await exported(system, "t"))
    assert (receipt.threads, receipt.paused) == (2, [Paused("default", "t", "r")])
    assert not await messages(elsewhere.store, "INBOX")

    approval, pause = (await elsewhere.client.get("t", "r")).waiting
    assert (approval.kind, pause.kind) == ("approval", "paused")
    await elsewhere.client.answer("t", approval.id, approve=True, wait=0)
    await at_rest(elsewhere)
    assert team == {"email": 1} and not elsewhere.provider.requests

    await elsewhere.client.resume("t", "r")
    assert (await ended(elsewhere, "t", "r")).output == "boss done"
    assert team == {"email": 1, 5: 1}
    await assert_replays(elsewhere, "t")


async def test_an_open_call_is_an_unknown_outcome_unless_it_is_safe_to_repeat(system, elsewhere):
    begun, gate = Counter(), asyncio.Event()

    @tool
    async def pay() -> str:
        begun["pay"] += 1
        await gate.wait()
        return "paid"

    @tool(idempotent=True)
    async def look() -> str:
        begun["look"] += 1
        await gate.wait()
        return "seen"

    def script(request):
        return "Done." if request["messages"][-1]["role"] == "tool" else calls(("pay", {}), ("look", {}))

    for each in (system, elsewhere):
        await each.start(Agent("a", tools=[pay, look]), script=script)
    await system.client.run("a", "Go", thread="t", id="r", wait=0)
    await until(lambda: len(begun) == 2)
    await take(elsewhere, await exported(system, "t"))
    gate.set()

    # A message brings a worker to the thread, and its lease ends only if no step was sent.
    await elsewhere.client.run("a", "Well?", thread="t", id="next", wait=0)
    await at_rest(elsewhere)
    await elsewhere.client.cancel("t", "next")
    assert begun == {"pay": 1, "look": 1}

    [doubt] = (await elsewhere.client.resume("t", "r", wait=None)).waiting
    assert (doubt.kind, doubt.tool) == ("unknown_outcome", "pay")
    await elsewhere.client.answer("t", doubt.id, resolve="result", result="paid")
    assert (await ended(elsewhere, "t", "r")).output == "Done."
    assert begun == {"pay": 1, "look": 2}
    await assert_replays(elsewhere, "t")


async def test_a_timer_is_set_on_resuming_and_each_queued_run_waits_for_itself(system, elsewhere):
    @workflow
    async def nap(ctx, text: str) -> str:
        await ctx.sleep(0.5)
        return text

    for each in (system, elsewhere):
        await each.start(nap, services=[])
    await system.add("agent")
    await system.stop("agent")
    for id in "ab":
        await system.client.run("nap", id, thread="t", id=id, wait=0)
    await system.add("agent")
    await until(lambda: system.store.log.head(T))
    first = (await exported(system, "t")).splitlines(keepends=True)[:2]
    await elsewhere.add("agent")
    receipt = await take(elsewhere, b"".join(first) + b'{"type":"end","messages":1}')
    assert [each.run for each in receipt.paused] == ["a", "b"]
    assert not await messages(elsewhere.store, "TIMERS")

    assert (await elsewhere.client.resume("t", "a", wait=None)).output == "a"
    assert (await elsewhere.client.get("t", "b")).status == "waiting"
    assert (await elsewhere.client.resume("t", "b", wait=None)).output == "b"
    await assert_replays(elsewhere, "t")


@pytest.mark.parametrize("lost", ["start", "outcome", "cancel"])
async def test_a_letter_that_was_on_its_way_is_not_lost(system, elsewhere, lost):
    for each in (system, elsewhere):
        await each.start(parent, waiter, services=["agent"])
    await system.client.run("parent", "x", thread="t", id="r", wait=0)
    child = await child_of(system)
    await at_rest(system)
    before = (await exported(system, "t")).splitlines()[1:-1]
    await (system.client.cancel("t", "r") if lost == "cancel" else system.client.signal(child, child, "go", "it"))
    await ended(system, "t", "r")
    await at_rest(system)
    header, *after, _ = (await exported(system, "t")).splitlines()

    def of(thread, lines):
        return [
            line for line in lines if line.startswith(b'{"type":"thread","tenant":"default","thread":"%s"' % thread)
        ]

    lines = {
        "start": of(b"t", before),
        "outcome": of(b"t", before) + of(child.encode(), after),
        "cancel": of(b"t", after) + of(child.encode(), before),
    }[lost]
    await take(elsewhere, b"\n".join([header, *lines, b'{"type":"end","messages":%d}' % len(lines)]))
    assert not await examine(elsewhere.store, T), "`verify --wake` must not do what waits for an operator."
    if lost == "cancel":
        assert (await elsewhere.client.resume(child, child, wait=None)).status == "cancelled"
        return
    await elsewhere.client.resume("t", "r")
    if lost == "start":
        await at_rest(elsewhere)
        await elsewhere.client.signal(child, child, "go", "it")
    assert (await ended(elsewhere, "t", "r")).output == "got it"
    await assert_replays(elsewhere, "t")


async def test_a_child_that_a_person_paused_stays_paused(system, elsewhere):
    for each in (system, elsewhere):
        await each.start(parent, waiter, services=["agent"])
    await system.client.run("parent", "x", thread="t", id="r", wait=0)
    child = await child_of(system)
    await system.client.pause(child, child, reason="Mine.")
    await at_rest(system)
    await take(elsewhere, await exported(system, "t"))
    await elsewhere.client.resume("t", "r")
    await at_rest(elsewhere)
    assert [item.text for item in (await elsewhere.client.get(child, child)).waiting] == ["Paused: Mine."]


async def test_the_old_inbox_s_sequences_mean_nothing_in_the_new_one(system, elsewhere):
    for each in (system, elsewhere):
        await each.start(echo, services=["agent"])
    for command in (Start("one"), Cancel("nothing"), Start("three")):
        await system.store.inbox.send(T, "echo", command)
    await at_rest(system)
    await take(elsewhere, await exported(system, "t"))

    for text in ("four", "five"):
        await elsewhere.store.inbox.send(T, "echo", Start(text))
    await at_rest(elsewhere)
    outputs = {each.run: each.output for each in await elsewhere.events("t") if isinstance(each, ev.RunCompleted)}
    assert outputs == {"inbox-1": "one", "inbox-3": "three", "inbox-1-2": "four", "inbox-2": "five"}
    await assert_replays(elsewhere, "t")


async def test_an_import_that_is_cut_off_starts_nothing_and_can_be_finished(system, team, elsewhere, monkeypatch):
    await elsewhere.start(*system.agents.values(), script=system.script)
    data, write = await exported(system, "t"), Log.write

    async def failing(self, address, commit, **options):
        if commit.number == 4:
            raise ConnectionError
        return await write(self, address, commit, **options)

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(Log, "write", failing)
        await take(elsewhere, data)
    await elsewhere.client.run("boss", "Hello?", thread="t", id="early", wait=0.3)
    assert (await elsewhere.store.log.head(T)).commit.number == 3
    assert [(each.kind, each.mend) for each in await examine(elsewhere.store, T)] == [("unfinished_import", None)]

    await take(elsewhere, data)
    await at_rest(elsewhere)
    assert (await elsewhere.client.get("t", "early")).status == "queued"
    assert team == {"email": 1} and not elsewhere.provider.requests


async def test_a_schedule_comes_in_paused_beside_those_that_are_here(system, elsewhere):
    for each in (system, elsewhere):
        await each.start(echo, services=["agent"])
    await system.client.set_schedule("often", "echo", Schedule("* * * * * *", "tick"))
    await system.client.set_schedule("both", "echo", Schedule("@yearly", "theirs"))
    await elsewhere.client.set_schedule("both", "echo", Schedule("@yearly", "ours"))
    data = await exported(system)
    receipt = await take(elsewhere, data)
    assert receipt.paused_schedules == [PausedSchedule("default", "often")]
    assert [each.name for each in receipt.kept] == ["both"]
    listed = [(each.name, each.input, each.paused) for each in await elsewhere.client.schedules()]
    assert listed == [("both", "ours", False), ("often", "tick", True)]
    assert not any(each.thread.startswith("clock-") for each in receipt.paused)

    await elsewhere.client.resume_schedule("often")

    async def has_ticked():
        return (await elsewhere.client.get_schedule("often")).last

    await until(has_ticked)
    assert (await take(elsewhere, data)).journals == 0
    assert not (await elsewhere.client.get_schedule("often")).paused
