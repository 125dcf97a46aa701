"""What the kernel relies on, held against both buses."""

import asyncio
import dataclasses

import pytest

from tests.support.waiting import until
from threadline.bus import Stream
from threadline.bus.base import MAX_PACKET_BYTES, WrongSequenceError
from threadline.bus.memory import MemoryBus
from threadline.bus.memory_server import MemoryServer
from threadline.bus.nats import NatsBus
from threadline.errors import TooLargeError, UnavailableError


@pytest.fixture(params=["memory", "nats"])
async def connect(request, nats_url):
    server, buses = MemoryServer(), []

    async def connect():
        buses.append(await (MemoryBus.connect(server) if request.param == "memory" else NatsBus.connect(nats_url)))
        return buses[-1]

    yield connect
    for bus in buses:
        await bus.close()


@pytest.fixture
async def bus(connect):
    return await connect()


@pytest.fixture
def ns(namespace):
    return namespace


async def collect(bus, subject, queue=""):
    packets = []

    async def keep(packet):
        packets.append(packet)

    subscription = await bus.subscribe(subject, keep, queue)
    await bus.request(f"{subject.split('.')[0]}-flush", b"", 5)
    return packets, subscription


async def borrow(bus, ns, *, lease=30, slots=10, hold=None):
    deliveries = []

    async def keep(delivery):
        deliveries.append(delivery)
        if hold:
            await hold.wait()

    await bus.declare(Stream(ns, f"{ns}.*", "unacknowledged"))
    return deliveries, await bus.consume(ns, "workers", f"{ns}.*", keep, lease=lease, slots=slots)


async def test_packets_reach_matching_subscribers_in_order(connect, ns):
    sender, receiver = await connect(), await connect()
    packets, _ = await collect(receiver, f"{ns}.*.x")
    for subject, data in [("a.x", b"1"), ("a.y", b"no"), ("b.x", b"2")]:
        await sender.publish(f"{ns}.{subject}", data)
    await until(lambda: len(packets) == 2)
    assert [(packet.subject, packet.data) for packet in packets] == [(f"{ns}.a.x", b"1"), (f"{ns}.b.x", b"2")]


async def test_one_member_of_a_queue_gets_each_packet(connect, bus, ns):
    first, _ = await collect(await connect(), ns, "q")
    second, _ = await collect(await connect(), ns, "q")
    for number in range(100):
        await bus.publish(ns, b"%d" % number)
    await until(lambda: len(first) + len(second) >= 100)
    assert first and second
    assert sorted(int(packet.data) for packet in first + second) == list(range(100))


async def test_the_bus_says_when_nobody_subscribes(bus, ns):
    _, subscription = await collect(bus, ns)
    await subscription.unsubscribe()
    with bus.mailbox() as mailbox:
        await bus.publish(ns, b"", mailbox.subject)
        assert (await mailbox.get(10)).nobody


async def test_a_closed_connection_subscribes_to_nothing(connect, bus, ns):
    other = await connect()
    await collect(other, ns)
    await other.close()

    async def is_nobody_there():
        with bus.mailbox() as mailbox:
            await bus.publish(ns, b"", mailbox.subject)
            return await mailbox.get(0.1)

    assert (await until(is_nobody_there)).nobody


async def test_a_packet_over_the_servers_limit_arrives_whole_at_one_member_of_a_queue(connect, bus, ns):
    first, _ = await collect(await connect(), ns, "q")
    second, _ = await collect(await connect(), ns, "q")
    data = bytes(range(256)) * 20_000
    await bus.publish(ns, data, "reply.here")
    (packet,) = await until(lambda: first + second)
    assert (packet.data, packet.reply) == (data, "reply.here")
    with pytest.raises(TooLargeError):
        await bus.publish(ns, bytes(MAX_PACKET_BYTES + 1))


async def test_of_many_appends_that_expect_the_same_message_one_wins(connect, bus, ns):
    await bus.declare(Stream(ns, f"{ns}.*"))
    first = await bus.append(f"{ns}.a", b"", expect=0)
    await bus.append(f"{ns}.b", b"", expect=0)
    rivals = [await connect() for _ in range(5)]
    outcomes = await asyncio.gather(*(rival.append(f"{ns}.a", b"", first) for rival in rivals), return_exceptions=True)
    assert outcomes.count(3) == 1
    assert sum(isinstance(outcome, WrongSequenceError) for outcome in outcomes) == 4


async def test_reads_find_messages_by_subject_and_sequence(bus, ns):
    await bus.declare(Stream(ns, f"{ns}.*"))
    assert await bus.last(ns, f"{ns}.a") is None
    assert await bus.read(ns, f"{ns}.a", 0, 10) == []
    for subject in "abaab":
        await bus.append(f"{ns}.{subject}", subject.encode())
    await bus.delete(ns, 3)
    assert await bus.last(ns, f"{ns}.a") == (f"{ns}.a", 4, b"a")
    assert (await bus.last(ns, f"{ns}.*")).sequence == 5
    assert (await bus.next(ns, f"{ns}.a", 1)).sequence == 4
    assert await bus.next(ns, f"{ns}.a", 4) is None
    assert await bus.read(ns, f"{ns}.*", 1, 2) == [(f"{ns}.b", 2, b"b"), (f"{ns}.a", 4, b"a")]
    assert [stored.sequence for stored in await bus.read(ns, f"{ns}.a", 0, 10)] == [1, 4]


async def test_a_missing_stream_is_unavailable(bus, ns):
    for operation in (bus.append(f"{ns}.a", b""), bus.last(ns, f"{ns}.a"), bus.read(ns, f"{ns}.a", 0, 1)):
        with pytest.raises(UnavailableError):
            await operation


async def test_declaring_again_changes_nothing(bus, ns):
    stream = Stream(ns, f"{ns}.*", "latest")
    await bus.declare(stream)
    await bus.append(f"{ns}.a", b"old")
    await bus.declare(dataclasses.replace(stream, keep="all"))
    await bus.append(f"{ns}.a", b"new")
    assert [stored.data for stored in await bus.read(ns, f"{ns}.*", 0, 10)] == [b"new"]


async def test_messages_expire_with_age(bus, ns):
    await bus.declare(Stream(ns, f"{ns}.*", max_age=0.2))
    assert await bus.append(f"{ns}.a", b"", expect=0) == 1

    async def is_gone():
        return await bus.last(ns, f"{ns}.a") is None

    await until(is_gone)


@pytest.mark.parametrize(("echo_data", "data"), [(True, b"hello"), (False, b"")])
async def test_a_stream_echoes_what_it_stores_and_nothing_that_it_refuses(bus, ns, echo_data, data):
    await bus.declare(Stream(ns, f"{ns}.in.*", echo=(f"{ns}.in.*", f"{ns}.out.*.x"), echo_data=echo_data))
    packets, _ = await collect(bus, f"{ns}.out.>")
    with pytest.raises(WrongSequenceError):
        await bus.append(f"{ns}.in.a", b"refused", expect=7)
    await bus.append(f"{ns}.in.a", b"hello")
    await until(lambda: packets)
    assert [(packet.subject, packet.data, packet.sequence) for packet in packets] == [(f"{ns}.out.a.x", data, 1)]


async def test_a_schedule_fires_into_the_stream_that_sources_it_and_a_later_one_replaces_it(bus, ns):
    await bus.declare(Stream(f"{ns}T", f"{ns}.timer.>", "unacknowledged", schedules=True))
    source = (f"{ns}T", (f"{ns}.timer.fired.*", f"{ns}.in.*"))
    await bus.declare(Stream(ns, f"{ns}.in.*", "unacknowledged", source=source))
    await bus.schedule(f"{ns}.timer.set.1", b"replaced", bus.now() + 3600, f"{ns}.timer.fired.a")
    await bus.schedule(f"{ns}.timer.set.2", b"far off", bus.now() + 3600, f"{ns}.timer.fired.a")
    await bus.schedule(f"{ns}.timer.set.1", b"due", due := bus.now() + 0.2, f"{ns}.timer.fired.a")
    fired = await until(lambda: bus.read(ns, f"{ns}.in.*", 0, 10))
    assert fired == [(f"{ns}.in.a", 1, b"due")]
    assert bus.now() >= due - 0.002

    await bus.schedule(f"{ns}.timer.set.3", b"overdue", bus.now() - 60, f"{ns}.timer.fired.b")
    assert (await until(lambda: bus.last(ns, f"{ns}.in.b"))).data == b"overdue"


async def test_an_acknowledged_message_leaves_the_stream(bus, ns):
    deliveries, _ = await borrow(bus, ns)
    await bus.append(f"{ns}.a", b"job")
    (delivery,) = await until(lambda: deliveries)
    assert (delivery.message, delivery.count) == ((f"{ns}.a", 1, b"job"), 1)
    assert await bus.last(ns, f"{ns}.a")
    await delivery.acknowledge()

    async def is_gone():
        return await bus.last(ns, f"{ns}.a") is None

    await until(is_gone)


async def test_a_message_comes_again_when_its_lease_ends_unless_it_is_kept(bus, ns):
    deliveries, _ = await borrow(bus, ns, lease=1)
    await bus.append(f"{ns}.kept", b"")
    await bus.append(f"{ns}.neglected", b"")
    await until(lambda: len(deliveries) == 2)

    async def keep_until_the_other_has_come_twice_more():
        await deliveries[0].keep()
        return len(deliveries) >= 4

    await until(keep_until_the_other_has_come_twice_more)
    assert [(each.message.sequence, each.count) for each in deliveries] == [(1, 1), (2, 1), (2, 2), (2, 3)]


@pytest.mark.parametrize("delay", [0, 0.05])
async def test_a_message_that_is_given_back_goes_to_another_worker(connect, ns, delay):
    first, consumer = await borrow(bus := await connect(), ns, lease=600)
    await bus.append(f"{ns}.a", b"")
    await until(lambda: first)
    await consumer.stop()
    second, _ = await borrow(await connect(), ns, lease=600)
    await first[0].give_back(delay)
    assert (await until(lambda: second))[0].count == 2


async def test_a_worker_takes_only_as_many_messages_as_it_has_slots(connect, bus, ns):
    hold = asyncio.Event()
    busy, _ = await borrow(await connect(), ns, slots=2, hold=hold)
    for _ in range(5):
        await bus.append(f"{ns}.a", b"")
    await until(lambda: len(busy) == 2)
    idle, consumer = await borrow(await connect(), ns)
    await until(lambda: len(idle) == 3)
    assert [each.count for each in busy + idle] == [1] * 5

    await consumer.stop()
    await bus.append(f"{ns}.a", b"")
    hold.set()
    await until(lambda: len(busy) == 3)
