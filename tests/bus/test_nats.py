"""What only the real server can show."""

import asyncio

import pytest
from structlog.testing import capture_logs

from tests.chaos.limits import full_stream
from tests.support.waiting import until
from threadline.bus import Stream, connection
from threadline.bus.base import MAX_MESSAGE_BYTES


async def drain_under_a_flood(sender, receiver, subject):
    """Ends only if every packet was handled or came back as undeliverable."""
    handled, returned = [], []

    async def handle(packet):
        handled.append(packet)

    async def take_back(packet):
        returned.append(packet)

    async def flood():
        sent = 0
        while not returned:
            for _ in range(20):
                await sender.publish(subject, b"", f"{subject}.returned")
            sent += 20
            await asyncio.sleep(0)
        return sent

    subscription = await receiver.subscribe(subject, handle, "queue")
    await receiver.request(f"{subject}.flush", b"", 30)
    await sender.subscribe(f"{subject}.returned", take_back)
    flooding = asyncio.create_task(flood())
    await until(lambda: handled)
    await subscription.drain()
    sent = await flooding
    await until(lambda: len(handled) + len(returned) == sent)


async def test_a_drain_drops_no_packet(open_store, namespace):
    sender, receiver = await open_store(), await open_store()
    for number in range(30):
        await drain_under_a_flood(sender.bus, receiver.bus, f"{namespace}.flood.{number}")


@pytest.mark.parametrize("size", [1000, MAX_MESSAGE_BYTES])
async def test_a_stream_has_no_room_before_it_refuses_a_message(store, namespace, size):
    bus, stream, subject = store.bus, f"{namespace}_SMALL", f"{namespace}.small"
    await bus.declare(Stream(stream, subject))
    async with full_stream(bus, stream, spare=10 * size):
        stored = 0
        while await bus.has_room(stream):
            stored = await bus.append(subject, bytes(size))
        assert stored >= 7
    assert await bus.has_room(stream)


async def test_a_connection_outlives_an_error_that_its_library_does_not_know(store, namespace):
    bus, subject = store.bus, f"{namespace}.echo"

    async def echo(packet):
        await bus.publish(packet.reply, packet.data)

    await bus.subscribe(subject, echo)
    with capture_logs() as logs:
        await bus.publish("x" * 100_000, b"")
        assert await until(lambda: bus.request(subject, b"Still here.", 0.2), timeout=10) == b"Still here."
    assert "maximum control line" in str(logs)


async def test_a_write_waits_for_company_only_beside_new_subscriptions(store, namespace, monkeypatch):
    async def ignore(packet):
        pass

    async def is_written_at_once():
        await bus.request(f"{namespace}.flush", b"", 30)
        await bus.publish(f"{namespace}.news", b"")
        await asyncio.sleep(0)
        return not bus._nats._pending

    bus = store.bus
    monkeypatch.setattr(connection, "NEW_SECONDS", 3600)
    monkeypatch.setattr(connection, "GATHER_SECONDS", 0.5)
    monkeypatch.setattr(connection.Connection, "_write_at_leisure", lambda _: None)
    for number in range(2 * connection.BUSY):
        await bus.subscribe(f"{namespace}.agent.{number}", ignore)
    assert not await is_written_at_once()

    monkeypatch.setattr(connection, "NEW_SECONDS", 0)
    assert await is_written_at_once()
