"""A run that needs something that is down waits, says for what, and goes on by itself."""

import asyncio
import threading

import pytest

from tests.support.provider import Reply, calls, in_turn
from tests.support.waiting import until
from threadline import Agent, NotDone, ToolContext, tool
from threadline.core.loop import turns
from threadline.core.thread import Address
from threadline_agent import courier


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(courier, "PROBE_SECONDS", 0.2)


async def held_up(system, run):
    async def look():
        now = await system.client.get(run.thread, run.id)
        return now.waiting_for and now

    return await until(look)


def pay() -> str:
    return "paid"


@pytest.mark.parametrize(
    ("missing", "waiting_for"),
    [("llm", "the llm service"), ("tools", "the tools service, for agent/a"), ("agent", "a worker for the agent a")],
)
async def test_a_run_waits_for_a_service_that_is_down(system, missing, waiting_for):
    await system.start(Agent("a", tools=[pay]), script=in_turn(calls(("pay", {})), "Done."))
    await system.stop(missing)
    run = await held_up(system, await system.client.run("a", "Go", wait=0))
    assert (run.phase, run.waiting_for, run.waiting) == ("waiting", waiting_for, [])
    await system.add(missing)
    assert (await system.client.get(run.thread, run.id, wait=None)).output == "Done."
    assert "step.lost" not in await system.event_types(run.thread)


@pytest.mark.parametrize("missing", ["llm", "tools"])
async def test_in_a_long_outage_a_run_gives_up_its_slot_and_a_timer_wakes_it(system, monkeypatch, missing):
    monkeypatch.setattr(courier, "STALL_SECONDS", 0.1)
    monkeypatch.setattr(courier, "SHORTEST_REST", 0.5)
    await system.start(Agent("a", tools=[pay]), script=in_turn(calls(("pay", {})), "Done."))
    await system.stop(missing)
    run = await held_up(system, await system.client.run("a", "Go", thread="t", wait=0))

    async def is_released():
        return (await system.store.log.head(Address("default", "t"))).commit.lease is None

    await until(is_released)
    await system.add(missing)
    assert (await system.client.get("t", run.id, wait=None)).output == "Done."
    types = await system.event_types("t")
    assert "timer.fired" in types and "step.lost" not in types


@pytest.mark.parametrize("end", ["crash", "stop"])
async def test_the_next_worker_takes_over_a_model_call_without_repeating_it(system, end):
    finish = threading.Event()
    await system.start(Agent("a"), script=in_turn(Reply("Once.", delay=finish)), lease=1)
    run = await system.client.run("a", "Go", thread="t", wait=0)
    await until(lambda: system.provider.requests)
    await getattr(system, end)("agent")
    await system.add("agent")

    async def is_claimed():
        return (await system.store.log.head(Address("default", "t"))).commit.claims

    await until(is_claimed)
    finish.set()
    assert (await system.client.get("t", run.id, wait=None)).output == "Once."
    assert len(system.provider.requests) == 1


async def test_a_result_with_no_owner_to_take_it_waits_in_the_inbox(system):
    finish = threading.Event()
    await system.start(Agent("a"), script=in_turn(Reply("Once.", delay=finish)), lease=1)
    run = await system.client.run("a", "Go", thread="t", wait=0)
    await until(lambda: system.provider.requests)
    await system.crash("agent")
    finish.set()
    subjects = system.store.subjects
    await until(lambda: system.store.bus.last(subjects.INBOX, subjects.inbox(Address("default", "t"), "a", "internal")))
    await system.crash("llm")
    await system.add("agent")
    assert (await system.client.get("t", run.id, wait=None)).output == "Once."


async def test_a_timeout_is_an_unknown_outcome_and_a_retry_has_the_same_key(system):
    seen = []

    @tool(timeout=0.2)
    async def pay(ctx: ToolContext) -> str:
        seen.append(ctx.idempotency_key)
        await asyncio.sleep(60 if len(seen) == 1 else 0)
        return "paid"

    await system.start(Agent("a", tools=[pay]), script=in_turn(calls(("pay", {})), "Done."))
    run = await system.client.run("a", "Go")
    assert (run.waiting[0].kind, len(seen)) == ("unknown_outcome", 1)
    assert (await system.client.answer(run.thread, run.waiting[0].id, resolve="retry", wait=None)).output == "Done."
    assert seen == [seen[0]] * 2


async def test_a_thread_that_outlives_its_timeout_settles_the_doubt_itself(system):
    finish = threading.Event()

    @tool(timeout=0.1)
    def pay() -> str:
        finish.wait(60)
        return "paid late"

    await system.start(Agent("a", tools=[pay]), script=in_turn(calls(("pay", {})), "Done."))
    run = await system.client.run("a", "Go")
    assert run.status == "waiting"
    finish.set()

    async def has_ended():
        return (await system.client.get(run.thread, run.id)).has_ended

    await until(has_ended)
    assert system.provider.requests[-1]["messages"][-1]["content"] == "paid late"


async def test_reconcile_finds_out_what_a_dead_tool_service_did(system):
    ledger = {}

    async def look_up(ctx: ToolContext) -> str:
        return ledger[ctx.idempotency_key]

    @tool(reconcile=look_up)
    async def pay(ctx: ToolContext) -> None:
        ledger[ctx.idempotency_key] = "receipt 1"
        await asyncio.sleep(60)

    await system.start(Agent("a", tools=[pay]), script=in_turn(calls(("pay", {})), "Done."))
    run = await system.client.run("a", "Go", wait=0)
    await until(lambda: ledger)
    await system.crash("tools")
    await system.add("tools")
    assert (await system.client.get(run.thread, run.id, wait=None)).output == "Done."
    assert system.provider.requests[-1]["messages"][-1]["content"] == "receipt 1"


async def test_no_replica_asks_reconcile_while_another_still_runs_the_call(system):
    finish, began = threading.Event(), []

    def not_yet() -> None:
        raise NotDone

    @tool(timeout=0.1, reconcile=not_yet)
    def pay() -> str:
        began.append(1)
        finish.wait(60)
        return "paid"

    async def script(request):
        return "Done." if request["messages"][-1]["role"] == "tool" else calls(("pay", {}))

    await system.start(Agent("a", tools=[pay]), script=script, services=["llm", "tools", "tools", "tools", "agent"])
    runs = await asyncio.gather(*(system.client.run("a", "Go") for _ in range(5)))
    finish.set()
    assert ({run.status for run in runs}, len(began)) == ({"waiting"}, 5)


class Crash(BaseException):
    """Passes every handler, so the worker drops the thread as a dead one would."""


async def test_the_run_that_is_parked_is_the_one_that_crashes_and_not_the_one_before_it(system, monkeypatch):
    finish = threading.Event()

    def prompt_of(thread, run, agent, real=turns.prompt_of):
        if run.id == "bad":
            raise Crash
        return real(thread, run, agent)

    monkeypatch.setattr(turns, "prompt_of", prompt_of)
    await system.start(Agent("a"), script=in_turn(Reply("Done.", delay=finish)), lease=0.5)
    for id in ("good", "bad"):
        await system.client.run("a", "Go", thread="t", id=id, wait=0)
    await held_up(system, await system.client.get("t", "bad"))
    finish.set()
    assert (await system.client.get("t", "bad", wait=None)).waiting[0].kind == "parked"
    assert (await system.client.get("t", "good")).output == "Done."


@pytest.mark.parametrize(
    ("broken", "outcome"), [("dispatch.make_call", ("waiting", None)), ("courier.encode", ("failed", "lost"))]
)
async def test_a_worker_that_fails_after_each_commit_does_not_try_for_ever(system, monkeypatch, broken, outcome):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(f"threadline_agent.{broken}", fail)
    await system.start(Agent("a"), lease=0.5)
    run = await system.client.run("a", "Go")
    assert (run.status, run.error and run.error.code) == outcome


async def test_a_call_with_no_ticket_does_not_run_a_tool_that_now_needs_one(system):
    await system.start(Agent("a", tools=[tool(idempotent=True)(pay)]), services=["agent"])
    system.deploy(Agent("a", tools=[pay]))
    await system.add("tools")
    assert (await system.client.call_tool("a", "pay")).error.code == "tool_changed"
