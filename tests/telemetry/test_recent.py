import asyncio
import time

from tests.support.provider import calls
from tests.support.waiting import until
from threadline import Agent, tool
from threadline.core.commands import Start
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.logs import LogEntry
from threadline.telemetry.recent import MAX_ENTRIES, Ring, oldest_command_age, recent_logs


async def replica(open_store, *entries):
    store, ring = await open_store(), Ring()
    for message, subjects in entries:
        ring.add(LogEntry(**{"at": time.time(), "level": "info", "message": message, **subjects}))
    await ring.serve(store)
    await store.declare()
    return store


async def messages(store, tenant, limit=100):
    return [entry.message for entry in await recent_logs(store, tenant, limit)]


async def test_a_tenant_sees_its_own_entries_from_every_replica_newest_first(open_store):
    await replica(open_store, ("ready", {}), ("first", {"tenant": "acme"}), ("whose?", {"thread": "t"}))
    store = await replica(
        open_store, ("stale", {"tenant": "acme", "at": 1.0}), ("second", {"tenant": "acme"}), ("other", {"tenant": "b"})
    )
    assert await asyncio.gather(messages(store, "acme"), messages(store, "acme", 1), messages(store, "default")) == [
        ["second", "first"],
        ["second"],
        ["ready"],
    ]


async def test_an_erase_takes_every_entry_that_could_quote_the_thread(open_store):
    store = await replica(
        open_store,
        ("its own", {"tenant": "acme", "thread": "t"}),
        ("its tenant's", {"tenant": "acme"}),
        ("a task failed", {}),
        ("its neighbour's", {"tenant": "acme", "thread": "u"}),
        ("a namesake's", {"tenant": "default", "thread": "t"}),
    )
    await store.bus.publish(store.subjects.erasures, encode(Address("acme", "t")))
    left = await asyncio.gather(messages(store, "acme"), messages(store, "default"))
    assert left == [["its neighbour's"], ["a namesake's"]]


async def test_only_the_latest_entries_are_kept(open_store):
    store = await replica(open_store, *((str(n), {}) for n in range(MAX_ENTRIES + 5)))
    assert set(await messages(store, "default", 5000)) == {str(n + 5) for n in range(MAX_ENTRIES)}


async def test_a_command_counts_as_waiting_until_it_is_applied_and_not_while_its_run_works(system):
    began, release = asyncio.Event(), asyncio.Event()

    @tool
    async def work() -> str:
        """Work."""
        began.set()
        await release.wait()
        return "done"

    await system.start(Agent("a", tools=[work]), script=lambda request: calls(("work", {})), services=("llm", "tools"))
    store = system.store
    assert await oldest_command_age(store) == 0
    sent = time.time()
    await store.inbox.send(Address("default", "t"), "a", Start("Hi"))

    async def has_aged():
        return await oldest_command_age(store) > 0.05

    await until(has_aged)
    assert await oldest_command_age(store) <= time.time() - sent + 0.01
    await system.add("agent")
    await until(began.is_set)
    assert await store.inbox.newest(Address("default", "t"), "a")
    assert await oldest_command_age(store) == 0
    release.set()
