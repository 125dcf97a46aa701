"""The main job, through real NATS and the real llm and tools services."""

import asyncio
import json

import pytest

from tests.support.provider import calls, in_turn
from tests.support.waiting import until
from threadline import Agent, tool
from threadline.core.thread import Address
from threadline.store.snapshots import SNAPSHOT_EVERY


def contents(request):
    return [message["content"] for message in request["messages"]]


def call_then_echo(*wanted):
    """Makes these calls, then answers with their results."""

    async def script(request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        return "|".join(results)[:200] if request["messages"][-1]["role"] == "tool" else calls(*wanted)

    return script


async def test_calls_in_one_reply_run_at_the_same_time(system):
    both = asyncio.Barrier(2)

    async def meet(name: str) -> str:
        await both.wait()
        return name

    script = call_then_echo(("meet", {"name": "a"}), ("meet", {"name": "b"}))
    await system.start(Agent("host", tools=[meet]), script=script)
    run = await system.client.run("host", "Go")
    assert (run.status, run.output, run.usage.input_tokens) == ("completed", "a|b", 20)


@pytest.mark.parametrize(("use_history", "seen"), [(True, ["One", "Hello.", "Two"]), (False, ["Two"])])
async def test_a_thread_keeps_its_history_across_workers(system, use_history, seen):
    await system.start(Agent("chat", "Be kind.", use_history=use_history))
    await system.client.run("chat", "One", thread="t")
    await system.stop("agent")
    await system.add("agent")
    await system.client.run("chat", "Two", thread="t")
    assert contents(system.provider.requests[-1]) == ["Be kind.", *seen]


async def test_an_instruction_function_that_raises_fails_its_own_run(system):
    await system.start(Agent("chat", lambda context: f"Serve {context.user.upper()}."))
    failed = await system.client.run("chat", "Hi")
    assert (failed.status, failed.error.code) == ("failed", "hook_failed")
    assert "instruction" in failed.error.message
    assert (await system.client.run("chat", "Hi", user="ann")).status == "completed"
    assert contents(system.provider.requests[-1])[0] == "Serve ANN."


async def test_cancel_stops_the_tool_and_the_next_turn_is_answered(system):
    began, stopped = asyncio.Event(), asyncio.Event()

    async def slow() -> None:
        began.set()
        try:
            await asyncio.sleep(60)
        finally:
            stopped.set()

    await system.start(Agent("a", tools=[slow]), script=in_turn(calls(("slow", {})), "Hello."))
    run = await system.client.run("a", "Go", thread="t", wait=0)
    await began.wait()
    assert (await system.client.cancel("t", run.id)).status == "cancelled"
    await stopped.wait()
    assert (await system.client.run("a", "hello", thread="t")).output == "Hello."
    result = system.provider.requests[-1]["messages"][2]
    assert result["role"] == "tool" and "cancelled" in result["content"]


async def test_a_cancel_does_not_wait_for_a_free_slot(system):
    began = asyncio.Event()

    async def slow() -> None:
        began.set()
        await asyncio.sleep(60)

    await system.start(Agent("a", tools=[slow]), script=call_then_echo(("slow", {})), slots=1)
    run = await system.client.run("a", "Go", wait=0)
    await began.wait()
    await system.client.run("a", "Behind it", wait=0)
    assert (await system.client.cancel(run.thread, run.id)).status == "cancelled"


async def test_runs_that_wait_for_approval_hold_no_slot_and_an_answer_counts_once(system):
    paid = []

    @tool(approval=True)
    async def refund() -> str:
        paid.append(1)
        return "paid"

    await system.start(Agent("a", tools=[refund]), script=call_then_echo(("refund", {})), slots=2)
    runs = await asyncio.gather(*(system.client.run("a", "Refund") for _ in range(100)))
    assert {run.status for run in runs} == {"waiting"}
    thread, waiting = runs[0].thread, runs[0].waiting[0].id
    answers = await asyncio.gather(*(system.client.answer(thread, waiting, approve=True, wait=None) for _ in range(2)))
    assert [run.output for run in answers] == ["paid", "paid"]
    assert paid == [1]


async def test_a_large_input_a_large_result_and_the_long_history_after_them_all_work(system):
    ran = []

    def dump() -> str:
        ran.append(1)
        return "r" * 5_000_000

    await system.start(Agent("a", tools=[dump]), script=in_turn(calls(("dump", {})), "Read."))
    assert (await system.client.run("a", "i" * 1_500_000, thread="t")).output == "Read."
    await system.stop("agent")
    await system.add("agent")
    assert (await system.client.run("a", "More", thread="t")).status == "completed"
    assert [len(text or "") for text in contents(system.provider.requests[-1])] == [1_500_000, 0, 5_000_000, 5, 4]
    assert ran == [1]


async def test_a_result_over_the_limit_fails_once_and_names_the_limit(system):
    await system.start(
        Agent("a", tools=[tool(name="dump")(lambda: "r" * 9_000_000)]), script=call_then_echo(("dump", {}))
    )
    assert "8388608" in (await system.client.run("a", "Go")).output


async def test_a_long_thread_is_snapshotted(system):
    await system.start(Agent("a"))
    for _ in range(SNAPSHOT_EVERY // 2):
        await system.client.run("a", "Hi", thread="t")
    saved = await until(lambda: system.store.log.snapshots.load(Address("default", "t")))
    assert len(saved.thread.messages) == SNAPSHOT_EVERY


async def test_many_messages_sent_together_to_two_workers_apply_in_the_order_stored(system):
    await system.start(Agent("a"))
    await system.add("agent")
    subject = system.store.subjects.inbox(Address("default", "t"), "a", "command")
    for number in range(300):
        await system.store.bus.append(subject, json.dumps({"type": "start", "id": str(number), "input": "Hi"}).encode())
    assert (await system.client.get("t", "299", wait=None)).status == "completed"
    events = await system.events("t")
    assert [event.run for event in events if hasattr(event, "output")] == [str(number) for number in range(300)]

    async def is_inbox_empty():
        return not await system.store.inbox.newest(Address("default", "t"), None)

    await until(is_inbox_empty)


async def test_a_command_that_is_delivered_before_it_can_be_read_is_not_acknowledged_unapplied(system, monkeypatch):
    """In a cluster, the consumer's server may store a message a moment before the stream's leader does."""
    await system.start(Agent("a"))
    inbox = system.replicas["agent"][0][0].inbox

    async def too_early(*_):
        monkeypatch.undo()
        for nothing in ():
            yield nothing

    monkeypatch.setattr(inbox, "pending", too_early)
    assert (await system.client.run("a", "Hi", wait=20)).status == "completed"
    assert inbox.pending is not too_early
