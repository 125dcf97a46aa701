"""A thread that rests has nothing but its timer to wake it, so the timer must fire whatever befalls the server."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from tests.chaos.limits import full_server
from tests.support.waiting import until
from threadline.bus import schedules
from threadline.bus.nats import NatsBus
from threadline.core.commands import Alarm
from threadline.core.thread import Address
from threadline.store import Store

ADDRESS = Address("default", "t")


@pytest.fixture
async def store(nats, namespace, monkeypatch):
    """With no worker, so every alarm stays in the inbox."""
    monkeypatch.setattr(schedules, "REST_SECONDS", 0.1)
    monkeypatch.setattr(schedules, "OVERDUE_SECONDS", 0.3)
    monkeypatch.setattr(schedules, "BATCH", 2)
    store = Store(await NatsBus.connect(nats.url), namespace)
    await store.declare()
    yield store
    await store.bus.close()


async def set_timer(store, name, seconds):
    due = store.bus.now() + seconds
    await store.inbox.send_when_due(ADDRESS, "a", Alarm("run", name, due))
    return due


async def fired(store, *awaited):
    """Every alarm so far, once these have come, and then one set after them."""

    async def read(*names):
        alarms = [pending.command.step async for pending in store.inbox.pending(ADDRESS, "a", 0)]
        return set(names) <= set(alarms) and alarms

    await until(lambda: store.bus.is_connected)
    await until(lambda: read(*awaited))
    await set_timer(store, "last", 0.5)
    return sorted(name for name in await until(lambda: read("last")) if name != "last")


async def test_a_timer_set_before_nats_is_killed_fires_once(nats, store):
    await set_timer(store, "before", 0)
    await until(lambda: store.inbox.newest(ADDRESS, "a"))
    due = await set_timer(store, "during", 0.5)
    await set_timer(store, "after", 2)
    await set_timer(store, "not yet", 3600)
    nats.kill()
    await until(lambda: store.bus.now() > due and not store.bus.is_connected)
    await asyncio.to_thread(nats.start)
    assert await fired(store, "during", "after") == ["after", "before", "during"]


async def test_a_timer_that_falls_due_while_the_store_is_full_fires_once_there_is_room(store):
    for number in range(3):
        await set_timer(store, f"not yet {number}", 3600)
    due = await set_timer(store, "due", 1.5)
    async with full_server(store.bus):
        await until(lambda: store.bus.now() > due + 0.5)
    assert await fired(store, "due") == ["due"]


@pytest.mark.parametrize("mind_timers", [True, False])
async def test_only_a_service_that_minds_timers_does_so_though_it_came_first(nats, namespace, monkeypatch, mind_timers):
    """The others' NATS users may not set one."""
    monkeypatch.setattr("threadline.bus.nats.revive_overdue", revive := AsyncMock())
    bus = await NatsBus.connect(nats.url)
    await Store(bus, namespace).declare(mind_timers=mind_timers)
    await bus.close()
    assert revive.called is mind_timers
