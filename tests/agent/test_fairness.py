"""A flood must not make others wait for its end. Each test looks at the order of things, and at no clock."""

import asyncio
from collections import Counter

from tests.support.waiting import until
from threadline import tool, workflow
from threadline.client import Client
from threadline.core.commands import Start
from threadline.core.thread import Address

SLOTS = 16
SPARE = SLOTS // 4


class Turnstile:
    """A workflow that holds its slot until the gate that its input names is opened."""

    def __init__(self, *gates):
        self.gates = {name: asyncio.Event() for name in gates}
        self.entered = Counter()

        async def enter(gate: str) -> str:
            self.entered[gate] += 1
            if gate in self.gates:
                await self.gates[gate].wait()
            return gate

        @workflow(name="a")
        async def passing(ctx, gate: str) -> str:
            return await ctx.step(enter, gate)

        self.workflow = passing


async def flood(store, tenant, count, thread=None):
    """As a plain bus client would. Each input is the tenant's name."""
    starts = [(Address(tenant, thread or f"t{number}"), Start(tenant, f"r{number}")) for number in range(count)]
    await asyncio.gather(*(store.inbox.send(address, "a", start) for address, start in starts))


async def drained(store):
    return await store.bus.last(store.subjects.INBOX, store.subjects.every_inbox) is None


async def test_a_run_passes_two_tenants_whose_floods_hold_every_slot_and_nothing_is_done_twice(system):
    turnstile = Turnstile("first", "second")
    await system.start(turnstile.workflow, services=["agent", "agent"], slots=SLOTS)
    await flood(system.store, "first", 100)
    await until(lambda: turnstile.entered["first"] >= 2 * SLOTS)
    await flood(system.store, "second", 20)
    await until(lambda: turnstile.entered["second"] >= SPARE // 2)

    run = await Client(system.store, "third").run("a", "third", wait=20)

    assert run.status == "completed"
    assert turnstile.entered.total() <= 2 * (SLOTS + SPARE) + 1
    for gate in turnstile.gates.values():
        gate.set()
    await until(lambda: drained(system.store))
    assert turnstile.entered == {"first": 100, "second": 20, "third": 1}


async def test_a_run_passes_a_backlog_that_was_there_before_any_worker(system):
    turnstile = Turnstile("first")
    await system.start(turnstile.workflow, services=[], slots=SLOTS)
    await flood(system.store, "first", 1200)
    await flood(system.store, "second", 1)
    await system.add("agent")

    assert (await Client(system.store, "second").get("t0", "r0", wait=20)).status == "completed"


async def test_a_thread_that_went_ahead_is_not_taken_from_its_worker_when_its_turn_comes(system):
    turnstile = Turnstile("first", "second")
    await system.start(turnstile.workflow, services=["agent"], slots=1)
    await flood(system.store, "first", 1)
    await until(lambda: turnstile.entered["first"])
    await flood(system.store, "second", 1)
    await until(lambda: turnstile.entered["second"], 20)

    await system.add("agent")  # It has a free slot, so it is given the second tenant's message.
    assert (await Client(system.store, "first").run("a", "behind that message")).status == "completed"
    for gate in turnstile.gates.values():
        gate.set()
    await until(lambda: drained(system.store))

    assert turnstile.entered["second"] == 1
    assert not [commit async for commit, _ in system.store.log.read(Address("second", "t0")) if commit.claims]


async def test_a_thread_with_a_full_queue_holds_up_no_other_of_its_tenant(system):
    turnstile = Turnstile("first")
    await system.start(turnstile.workflow, services=["agent"], slots=SLOTS)
    await flood(system.store, "first", 1200, thread="hot")

    assert (await Client(system.store, "first").run("a", "cold", wait=20)).status == "completed"
    assert turnstile.entered == {"first": 1, "cold": 1}


async def test_an_executor_serves_tenants_in_turn_and_a_tenants_threads_in_turn(system):
    served, gate = [], asyncio.Event()

    @tool(idempotent=True)
    async def serve(who: str) -> str:
        served.append(who)
        await gate.wait()
        return who

    @workflow(name="a", tools=[serve])
    async def fan_out(ctx, wish: list) -> list:
        return await ctx.gather(*(ctx.tool(serve, who=wish[0]) for _ in range(wish[1])))

    system.tool_options = {"slots": 1}
    await system.start(fan_out, services=["agent", "tools"])
    sent = []
    await system.store.bus.subscribe(system.store.subjects.tool_calls("agent/a"), lambda call: note(sent, call))
    runs, expected = [], 0
    for tenant, who, calls in [("first", "hot", 30), ("first", "cold", 1), ("second", "other", 1)]:
        runs.append(asyncio.create_task(Client(system.store, tenant).run("a", [who, calls])))
        expected += calls
        await until(lambda expected=expected: len(sent) >= expected)
    await system.replicas["tools"][0][0].declare()  # A round trip, after which it has read them too.
    gate.set()
    await asyncio.gather(*runs)

    assert served[:4] == ["hot", "hot", "other", "cold"]


async def note(packets, packet):
    packets.append(packet)
