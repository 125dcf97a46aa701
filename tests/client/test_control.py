import asyncio
import threading

import pytest

from tests.support.provider import Reply, calls, in_turn
from tests.support.waiting import until
from threadline import Agent, Delta, Entry, Plugin, tool
from threadline.core import events as ev
from threadline.errors import ConflictError, InvalidError, NotFoundError


@tool(approval=True)
def refund(amount: int) -> str:
    return f"paid {amount}"


def refunding(request):
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    return results[-1] if results else calls(("refund", {"amount": 90}))


async def test_an_approval_may_edit_the_call_and_the_first_signature_stands(system):
    client = (await system.start(Agent("a", tools=[refund]), script=refunding)).client
    (item,) = (await client.run("a", "Refund", thread="t")).waiting
    await system.stop("agent")
    edit = {"approve": True, "arguments": {"amount": 9}}
    await client.answer("t", item.id, **edit, by="ann", reason="Too much")
    await client.answer("t", item.id, **edit, by="bob")
    with pytest.raises(ConflictError):
        await client.answer("t", item.id, approve=True, by="ann", reason="Too much")
    await system.add("agent")
    assert (await client.answer("t", item.id, **edit, by="cy", wait=None)).output == "paid 9"
    results = [event.result for event in await system.events("t") if isinstance(event, ev.StepCompleted)]
    assert [(each.by, each.reason) for each in results if hasattr(each, "approve")] == [("ann", "Too much")]


async def test_an_item_past_its_time_is_refused_though_no_worker_has_closed_it(system):
    client = (await system.start(Agent("a", tools=[refund], approval_timeout=1), script=refunding)).client
    (item,) = (await client.run("a", "Refund", thread="t")).waiting
    await system.stop("agent")
    await until(lambda: system.store.bus.now() > item.expires)
    with pytest.raises(ConflictError, match="expired"):
        await client.answer("t", item.id, approve=True)


async def test_a_run_fails_at_its_timeout(system):
    client = (await system.start(Agent("a"), script=in_turn(Reply("Late.", delay=30)))).client
    assert (await client.run("a", "Hi", timeout=0.2)).error.code == "timeout"


@pytest.mark.parametrize("option", [{"on_busy": "wait"}, {"timeout": 0}, {"budget": 5}, {"state": [1]}])
async def test_a_bad_option_is_refused_by_name(system, option):
    client = (await system.start(Agent("a"), services=["agent"])).client
    with pytest.raises(InvalidError, match=next(iter(option))):
        await client.run("a", "Hi", **option)


async def test_the_state_can_be_read_as_it_was_at_any_event(system):
    client = (await system.start(Agent("a"))).client
    await client.run("a", "Hi", thread="t", state={"seen": ["start"]})
    await client.run("a", "Hi", thread="t", state={"seen": ["start", "later"]})
    first, second = [entry.id async for entry in client.events("t") if isinstance(entry.event, ev.StateChanged)]
    states = [await client.state("t", at) for at in (0, first, second - 1, second)]
    assert states == [{}, {"seen": ["start"]}, {"seen": ["start"]}, {"seen": ["start", "later"]}]
    (await client.state("t"))["seen"].clear()
    assert await client.state("t") == states[-1]
    with pytest.raises(NotFoundError, match="no event 999"):
        await client.state("t", 999)


async def test_cancel_returns_once_the_last_hooks_have_let_the_run_end(system):
    class Lingering(Plugin):
        async def run_end(self, ctx):
            await asyncio.sleep(0.2)

    client = (await system.start(Agent("a", tools=[refund], plugins=[Lingering()]), script=refunding)).client
    run = await client.run("a", "Refund", thread="t")
    assert (await client.cancel("t", run.id)).status == "cancelled"


async def test_a_reply_that_hooks_rewrote_is_seen_only_by_who_asks(system):
    class Censor(Plugin):
        def after_model(self, ctx):
            ctx.text = "Censored."

    client = (await system.start(Agent("a", plugins=[Censor()]), script=in_turn("The secret."))).client
    streamed = [update async for update in client.stream("a", "Hi", thread="t", id="r")]
    assert streamed[-1].output == "Censored."
    assert "secret" not in repr(streamed)
    for held in (False, True):
        assert ("secret" in repr([each async for each in client.events("t", held=held)])) == held
        assert ("secret" in repr([each async for each in client.watch("t", "r", after=0, held=held)])) == held


async def test_a_run_that_steered_streams_its_leader_and_ends_with_it(system):
    go = threading.Event()
    script = in_turn(calls(("look", {}), delay=go), Reply(["Both ", 0.05, "done."]))

    def look() -> str:
        return "seen"

    client = (await system.start(Agent("a", tools=[look]), script=script)).client
    await client.run("a", "One", thread="t", id="leader", wait=0)
    await until(lambda: system.provider.requests)
    updates = []
    async for update in client.stream("a", "Two", thread="t", id="second", on_busy="steer"):
        updates.append(update)
        if isinstance(update, Entry):
            go.set()
    assert "".join(each.text for each in updates if isinstance(each, Delta)) == "Both done."
    assert (updates[-1].id, updates[-1].joined, updates[-1].output) == ("second", "leader", "Both done.")
    entries = [each for each in updates if isinstance(each, Entry)]
    assert [each.event.step for each in entries if isinstance(each.event, ev.StepCompleted)] == ["2"]
    assert [each async for each in client.watch("t", "second", after=0) if isinstance(each, Entry)] == entries
