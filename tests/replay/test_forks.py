"""A fork goes on from the past, and never acts twice."""

import asyncio
from decimal import Decimal

import pytest

from tests.plugins.puppet import echo, plan, puppet
from tests.replay.shop import Customer, approving, replayed
from tests.support.waiting import until
from threadline import Agent, tool
from threadline.core import events as ev
from threadline.errors import ConflictError, InvalidError, NotFoundError


@pytest.mark.parametrize("allow_effects", [False, True])
@pytest.mark.parametrize("thread", ["s", "d"])
async def test_a_fork_at_any_event_ends_as_its_source_did_and_repeats_no_effect(system, shop, thread, allow_effects):
    client, done, source = system.client, shop.done.copy(), await system.client.recording(thread)
    [original] = source.at(source.last).runs.values()

    async def fork(at):
        run, _ = await approving(client, await client.fork(thread, at, allow_effects=allow_effects))
        assert run.status == "completed", (at, run)
        assert (await replayed(system, run.thread)).difference is None, at
        return run.output if thread == "s" else run.output["answer"]

    outputs = await asyncio.gather(*map(fork, range(1, source.last + 1)))
    assert set(outputs) == {original.output if thread == "s" else original.output["answer"]}
    assert (shop.done, await client.recording(thread)) == (done, source)


async def test_a_new_effect_waits_for_approval_even_in_a_child_or_a_function(system, shop):
    done = shop.done.copy()
    run = await system.client.fork("d", message="19")
    assert (shop.done, [item.kind for item in run.waiting]) == (done, ["approval"])
    assert "fork" in run.waiting[0].text
    run, items = await approving(system.client, run)
    assert sorted(item.tool or "book" for item in items) == ["book", "email", "email", "refund"]
    assert shop.done - done == dict.fromkeys(("book 19", "refund 19 49", "email 19", "email copy of 19"), 1)


async def test_a_denied_effect_does_not_happen(system, shop):
    done = shop.done.copy()
    run, items = await approving(system.client, await system.client.fork("s", message="19"), approve=False)
    assert (run.status, len(items), shop.done) == ("completed", 2, done)


async def test_allowed_effects_need_only_the_approvals_that_they_always_need(system, shop):
    run = await system.client.fork("s", message="19", allow_effects=True)
    run, items = await approving(system.client, run)
    assert ([item.tool for item in items], shop.done["email 19"]) == (["refund"], 1)


async def test_an_edited_result_is_what_the_model_sees(system, shop):
    entries = (await system.client.recording("s")).entries()
    ended = next(each.id for each in entries if isinstance(each.event, ev.StepCompleted) and each.event.step == "1.1")
    run = await system.client.fork("s", ended, result="Order 17 cost 20", to="cheaper")
    run, items = await approving(system.client, run)
    assert (run.thread, run.output) == ("cheaper", "Order 17 cost 20 Refunded. Sent.")
    assert [item.arguments for item in items] == [{"order": "17", "amount": 20}]
    assert (shop.done["refund 17 20"], shop.done["email 17"]) == (1, 1)


async def test_edited_state_reaches_tools(system, shop):
    run, _ = await approving(system.client, await system.client.fork("s", 2, state={"tier": "gold"}))
    assert "for a gold customer" in run.output
    assert await system.client.state("s") == {}


async def test_a_forks_state_stands_over_the_one_that_its_run_was_sent_with(system, shop):
    await approving(system.client, await system.client.run("support", "21", thread="g", state={"tier": "tin", "n": 1}))
    for edit in ({"at": 1}, {"at": 2}, {"message": "21"}):
        run, _ = await approving(system.client, await system.client.fork("g", **edit, state={"tier": "gold"}))
        assert await system.client.state(run.thread) == {"tier": "gold", "n": 1}, edit


async def test_a_forks_state_must_fit_the_agents_type(system):
    await system.start(Agent("a", state=Customer), script=puppet)
    await system.client.run("a", "Hello.", thread="t")
    with pytest.raises(InvalidError, match="does not fit Customer"):
        await system.client.fork("t", state={"tier": 5})


async def test_a_fork_follows_the_edited_message_though_another_run_was_under_way(system):
    await system.start(Agent("a", tools=[tool(echo, approval=True)]), script=puppet)
    await system.client.run("a", plan(("echo", {})), thread="t")
    second = await system.client.run("a", "Second.", thread="t", wait=0)
    await until(lambda: has_run(system, second))
    assert (await system.client.fork("t", message="Edited.", wait=0)).id == second.id


async def has_run(system, run):
    return any(isinstance(event, ev.RunQueued) and event.run == run.id for event in await system.events(run.thread))


async def test_a_call_is_the_same_however_its_numbers_and_defaults_are_spelt(system):
    charged = []

    def charge(amount: Decimal, tip: int = 0, note: str = "") -> None:
        charged.append(amount + tip)

    await system.start(Agent("a", tools=[charge]), script=puppet)
    await system.client.run("a", plan(("charge", {"amount": 20, "note": ""})), thread="t")
    for arguments in ({"amount": "20.00"}, {"amount": 20.0, "tip": 0}, {"amount": 20, "tip": 1}):
        await system.client.fork("t", message=plan(("charge", arguments)), allow_effects=True)
    assert charged == [20, 21]


async def test_a_fork_of_a_fork_repeats_the_effects_of_neither(system, shop):
    once, _ = await approving(system.client, await system.client.fork("s", message="19"))
    done = shop.done.copy()
    for order in ("17", "19"):
        twice = await system.client.fork(once.thread, message=order, allow_effects=True)
        assert (await approving(system.client, twice))[0].status == "completed"
    assert shop.done == done


async def test_a_later_run_on_a_fork_is_guarded_too(system, shop):
    fork = await system.client.fork("s")
    run, items = await approving(system.client, await system.client.run("support", "17", thread=fork.thread))
    assert (run.status, items, shop.done["refund 17 49"]) == ("completed", [], 1)


async def test_a_source_s_waiting_approval_is_its_own(system, shop):
    waiting = await system.client.run("support", "20", thread="w")
    fork = await system.client.fork("w")
    assert [item.tool for item in fork.waiting] == ["refund"]
    assert fork.waiting[0].id != waiting.waiting[0].id
    await approving(system.client, fork, approve=False)
    assert (await system.client.get("w", waiting.id)).waiting == waiting.waiting


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"thread": "nowhere"}, NotFoundError, "no thread 'nowhere'"),
        ({"at": 9999}, NotFoundError, "no event 9999"),
        ({"at": 1, "result": "x"}, InvalidError, "no result to edit"),
        ({"message": "x", "result": "x"}, InvalidError, "message"),
        ({"to": "d"}, (ConflictError, InvalidError), "."),
        ({"to": "s"}, (ConflictError, InvalidError), "."),
    ],
)
async def test_a_mistake_is_refused_and_changes_nothing(system, shop, arguments, error, words):
    before = [await system.client.recording(thread) for thread in "sd"]
    with pytest.raises(error, match=words):
        await system.client.fork(**{"thread": "s"} | arguments)
    assert [await system.client.recording(thread) for thread in "sd"] == before
