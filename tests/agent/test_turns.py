import asyncio

from tests.support.waiting import until
from threadline.calls import Call
from threadline.core.steps import CallTool, ToolOutput
from threadline.core.values import encode
from threadline.executor import Executor
from threadline.turns import Turns


async def test_a_waiter_that_is_cancelled_before_or_after_it_is_chosen_loses_no_slot():
    turns = Turns(1)
    await turns.take("a", "t")
    early, unnoticed, chosen, last = (asyncio.create_task(turns.take("a", "t")) for _ in range(4))
    await asyncio.sleep(0)
    early.cancel()
    await asyncio.sleep(0)
    assert (turns.wanted, turns.waiting("a")) == (4, 3)

    unnoticed.cancel()
    turns.give_back()
    chosen.cancel()
    await asyncio.wait_for(last, 10)

    assert (turns.wanted, turns.waiting("a")) == (1, 0)
    turns.give_back()
    assert turns.wanted == 0


async def test_a_tenant_that_fills_an_executors_backlog_leaves_room_for_another(store, monkeypatch):
    monkeypatch.setattr("threadline.executor.MAX_BACKLOG", 10)
    monkeypatch.setattr("threadline.executor.RESERVE", 4)
    bus, subject, executor = store.bus, store.subjects.tool_calls("box"), Executor(store, 1)
    served, gate = [], asyncio.Event()

    async def perform(call):
        await gate.wait()
        served.append(call.tenant)
        return ToolOutput(())

    await executor.serve(subject, perform)
    for step, tenant in enumerate(["flood"] * 20 + ["other"]):
        call = Call(tenant, "t", "a", "r", str(step), 1, bus.now() + 60, CallTool("box", "tool", {}, idempotent=True))
        await bus.publish(subject, encode(call))
        assert await bus.request(subject, b"", 30)
    gate.set()
    await until(lambda: len(served) >= 12, 10)
    await executor.stop(0)

    assert served == ["flood", "flood", "other", *["flood"] * 9]
