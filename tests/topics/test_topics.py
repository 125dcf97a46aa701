import asyncio

import pytest

from tests.support.waiting import until
from threadline import Agent, Schedule, connect, workflow
from threadline.client import Client
from threadline.core.events import RunQueued
from threadline.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from threadline.failures import AgentError
from threadline.store.log import decode_commit
from threadline.store.reading import scan
from threadline.store.subjects import journal_of
from threadline.topics.audience import CASCADE, MAX_HOPS, MAX_SPREAD


def listener(name, **options):
    @workflow(name=name, **options)
    async def listen(ctx, message):
        return f"{name} got {message}"

    return listen


async def runs_of(store, agent):
    """Every run that the log has of an agent, on any thread."""
    stored = [each async for each in scan(store.bus, store.subjects.LOG, store.subjects.every_log, 0)]
    commits = [decode_commit(each.data) for each in stored if journal_of(each.subject) is None]
    return [e for commit in commits if commit.agent == agent for e in commit.events if isinstance(e, RunQueued)]


async def has_runs(store, agent, count):
    return len(await runs_of(store, agent)) >= count


async def test_each_subscriber_runs_once_and_a_failure_spares_the_others(system):
    @workflow(topics=["orders"])
    async def broken(ctx, message):
        raise ValueError("No.")

    await system.start(listener("a", topics=["orders"]), broken, listener("c"), services=["agent"])
    client = system.client
    run = await client.publish("orders", 17, id="o17", wait=None)
    assert [(each["agent"], each["output"]) for each in run.output] == [("a", "a got 17"), ("broken", None)]
    assert "No." in run.output[1]["error"]["message"]

    await client.subscribe("orders", "c")
    assert await client.publish("orders", 17, id="o17", wait=None) == run
    with pytest.raises(ConflictError):
        await client.publish("orders", 18, id="o17")
    assert (await client.publish("other", 17, id="o17", wait=None)).output == []
    assert [len(await runs_of(system.store, name)) for name in ("a", "broken", "c")] == [1, 1, 0]


async def test_subscriptions_change_at_run_time_in_one_tenant_and_count_as_of_the_publication(system):
    await system.start(listener("a", topics=["t"]), listener("b"), services=["agent"])
    client, other = system.client, Client(system.store, "other")
    await system.stop("agent")
    assert (await client.unsubscribe("t", "a"), await client.unsubscribe("t", "a")) == (True, False)
    await client.subscribe("t", "b")
    sent = await client.publish("t", "x", id="1")
    await client.unsubscribe("t", "b")
    assert (await client.publish("t", "x", id="1")).thread == sent.thread
    await system.add("agent")
    assert [each["agent"] for each in (await client.get(sent.thread, sent.id, wait=None)).output] == ["b"]
    assert await client.subscriptions() == []
    assert [(each.agent, each.declared) for each in await other.subscriptions("t")] == [("a", True)]
    with pytest.raises(NotFoundError, match="The agents are: a, b"):
        await client.subscribe("t", "nobody")
    with pytest.raises(InvalidError, match="cannot name a topic"):
        await client.publish("t.>", "x")


async def test_crashes_racing_repeats_and_a_subscriber_that_is_down_still_give_one_run_each(system):
    up = [listener(f"s{number}", topics=["t"]) for number in range(20)]
    await system.start(down := listener("down", topics=["t"]), services=["agent"], lease=0.5)
    await system.stop("agent")
    system.deploy(*up)
    await system.add("agent")
    [sent, *_] = await asyncio.gather(*(Client(system.store).publish("t", 1, id="once") for _ in range(4)))
    for count in (1, 2):
        await until(lambda count=count: has_runs(system.store, f"s{count}", 1))
        await system.crash("agent")
        await system.add("agent")
    await until(lambda: has_runs(system.store, "s19", 1))
    assert not (await system.client.get(sent.thread, sent.id)).has_ended
    system.deploy(down)
    await system.add("agent")
    run = await system.client.get(sent.thread, sent.id, wait=None)
    assert [each["error"] for each in run.output] == [None] * 21
    assert {len(await runs_of(system.store, agent.name)) for agent in (down, *up)} == {1}


async def test_a_workflow_publishes_and_broadcasts_with_and_without_waiting(system):
    @workflow(topics=["slow"])
    async def slow(ctx, message):
        await ctx.sleep(3600)

    @workflow
    async def root(ctx):
        await ctx.publish("slow", 1)
        receipts = [*await ctx.publish("t", 2, wait=True), *await ctx.broadcast("nlp", 3, wait=True)]
        try:
            await ctx.broadcast("vision", 4)
        except AgentError as error:
            return [*(each.output for each in receipts), type(error).__name__]

    able = listener("b", capabilities=["nlp.sum"]), listener("c", capabilities=["nlp2"])
    await system.start(root, slow, listener("a", topics=["t"]), *able, Agent("m", topics=["model"]))
    run = await system.client.run("root", None, user="ann")
    assert run.output == ["a got 2", "b got 3", "CapabilityError"]
    [started] = await until(lambda: runs_of(system.store, "slow"))
    assert (started.input, started.user) == (1, "ann")
    assert (await system.client.publish("model", {"n": 1}, wait=None)).output[0]["output"] == "Hello."
    assert [each["agent"] for each in (await system.client.broadcast("nlp2", 5, wait=None)).output] == ["c"]


async def test_a_cycle_of_topics_and_a_wide_cascade_meet_their_limits(system):
    refused = []

    @workflow(topics=["loop"])
    async def echo(ctx, count: int):
        try:
            await ctx.publish("loop", count + 1)
        except AgentError as error:
            await ctx.step(lambda said: refused.append((count, said)), error.code)

    await system.start(echo, listener("a", topics=["t"]), listener("b", topics=["t"]), services=["agent"])
    await system.client.publish("loop", 1)
    assert await until(lambda: refused) == [(MAX_HOPS, "too_wide")]
    with pytest.raises(TooLargeError, match="publish to each other"):
        await system.client.publish("t", 1, metadata={CASCADE: {"hops": 2, "spread": MAX_SPREAD // 2 + 1}})


async def test_the_blocking_client_makes_an_agent_and_publishes_and_schedules_for_it(system, nats_url, namespace):
    def work():
        with connect(nats_url, namespace=namespace, tenant="acme") as client:
            client.set_agent("made", {"type": "chain", "sequence": ["a"]})
            client.subscribe("t", "made")
            return client.publish("t", 1, wait=None), client.set_schedule("s", "made", Schedule("@yearly", 1))

    await system.start(listener("a"), services=["agent"])
    run, schedule = await asyncio.to_thread(work)
    assert (run.output[0]["output"], schedule.paused) == ("a got 1", False)


async def test_a_callers_metadata_cannot_lift_the_limits_on_a_cascade(system):
    await system.start(listener("a", topics=["t"]), services=["agent"])
    for counts in ({"hops": -999}, {"spread": 0}):
        run = await system.client.publish("t", 1, metadata={CASCADE: counts}, wait=None)
        assert run.metadata[CASCADE] == {"hops": 1, "spread": 1}
