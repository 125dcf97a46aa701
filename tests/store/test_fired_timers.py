import asyncio

from tests.chaos.limits import _manage
from tests.support.waiting import until
from threadline.core.commands import Alarm
from threadline.core.thread import Address
from threadline.store.fired_timers import forward_fired_timers


async def test_a_fired_timer_reaches_the_inbox_once_though_nats_does_not_take_it_there(store, monkeypatch):
    monkeypatch.setattr("threadline.store.fired_timers.LOOK_SECONDS", 0.02)
    bus, inbox, address = store.bus, store.subjects.INBOX, Address("acme", "a.thread")
    await _manage(
        bus, f"STREAM.UPDATE.{inbox}", (await _manage(bus, f"STREAM.INFO.{inbox}"))["config"] | {"sources": []}
    )
    forwarding = asyncio.create_task(forward_fired_timers(bus, store.subjects))

    async def arrived():
        return [pending.command async for pending in store.inbox.pending(address, "a", 0)]

    alarms = [Alarm(run="r", step=step, due=bus.now()) for step in "12"]
    for alarm in alarms:
        await store.inbox.send_when_due(address, "a", alarm)

        async def has_arrived(alarm=alarm):
            return alarm in await arrived()

        await until(has_arrived)
    forwarding.cancel()
    assert await arrived() == alarms
