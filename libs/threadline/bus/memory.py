"""The bus with no server process: a connection to a `MemoryServer`, over a link that a simulation can make hostile."""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

from threadline.bus.base import (
    API_TIMEOUT,
    MAX_PACKET_BYTES,
    Bus,
    Consumer,
    DeliveryHandler,
    Handler,
    Packet,
    Stored,
    Stream,
    Subscription,
)
from threadline.bus.memory_server import Listener, MemoryConsumer, MemoryServer, MemoryStream, Puller
from threadline.errors import ThreadlineError, TooLargeError, UnavailableError
from threadline.tasks import Tasks

T = TypeVar("T")
Action = Callable[[], object]


class Link:
    """Carries actions between a connection and its server, in order. One that is `lossy` may be dropped."""

    def to_server(self, action: Action, *, lossy: bool = True) -> None:
        asyncio.get_running_loop().call_soon(action)

    def to_client(self, action: Action, *, lossy: bool = True) -> None:
        asyncio.get_running_loop().call_soon(action)

    def lag(self) -> int:
        """How many of a stream's newest messages a batched read misses."""
        return 0


class MemoryBus(Bus):
    def __init__(self, server: MemoryServer, link: Link) -> None:
        super().__init__()
        self.server = server
        self.link = link
        self.tasks = Tasks()
        self._attached: dict[_Subscription | _Consumer, None] = {}

    @classmethod
    async def connect(cls, server: MemoryServer, link: Link | None = None) -> Self:
        bus = cls(server, link or Link())
        await bus._open_mail()
        return bus

    def now(self) -> float:
        return self.server.now()

    def unique(self) -> str:
        return f"m{next(self.server.ids):x}"

    @property
    def is_connected(self) -> bool:
        return True

    def hang_up(self) -> None:
        """What the server does when it finds the connection gone."""
        for attached in list(self._attached):
            attached.detach()

    async def close(self) -> None:
        await self.tasks.cancel()
        await self.ask(self.hang_up, lossy=False)

    async def ask(self, operation: Callable[[], T], *, lossy: bool = True) -> T:
        """Have the server do something, and wait for its answer."""
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def settle(outcome: Action) -> None:
            if not answer.done():
                outcome()

        def perform() -> None:
            try:
                outcome: Action = partial(answer.set_result, operation())
            except ThreadlineError as error:
                outcome = partial(answer.set_exception, error)
            self.link.to_client(partial(settle, outcome), lossy=lossy)

        self.link.to_server(perform, lossy=lossy)
        try:
            async with asyncio.timeout(API_TIMEOUT if lossy else None):
                return await answer
        except TimeoutError:
            raise UnavailableError("The server did not answer.") from None

    async def publish(self, subject: str, data: bytes, reply: str = "") -> None:
        if len(data) > MAX_PACKET_BYTES:
            raise TooLargeError(f"{len(data)} bytes is over the limit of {MAX_PACKET_BYTES} for one message.")
        self.link.to_server(partial(self.server.publish, Packet(subject, data, reply)))

    async def subscribe(self, subject: str, handler: Handler, queue: str = "") -> Subscription:
        return _Subscription(self, subject, handler, queue)

    async def declare(self, stream: Stream, *, mind_schedules: bool = True) -> None:
        await self.ask(lambda: self.server.streams.setdefault(stream.name, MemoryStream(stream)))

    async def append(self, subject: str, data: bytes, expect: int | None = None) -> int:
        return await self.ask(lambda: self.server.append(subject, data, expect))

    async def schedule(self, subject: str, data: bytes, due: float, target: str) -> None:
        await self.ask(lambda: self.server.schedule(subject, data, due, target))

    async def count(self, stream: str) -> int:
        return await self.ask(lambda: len(self.server.stream(stream).messages))

    async def last(self, stream: str, pattern: str) -> Stored | None:
        return await self.ask(lambda: self.server.stream(stream).last(pattern))

    async def next(self, stream: str, pattern: str, after: int) -> Stored | None:
        return await self.ask(lambda: next(self.server.stream(stream).find(pattern, after), None))

    async def read(self, stream: str, pattern: str, after: int, limit: int) -> list[Stored]:
        def read() -> list[Stored]:
            source = self.server.stream(stream)
            newest = source.last_sequence - self.link.lag()
            return [each for each in itertools.islice(source.find(pattern, after), limit) if each.sequence <= newest]

        return await self.ask(read)

    async def stored_at(self, stream: str, sequence: int) -> float | None:
        source = await self.ask(lambda: self.server.stream(stream))
        return source.times[sequence] if source.get(sequence) else None

    async def delete(self, stream: str, sequence: int, *, overwrite: bool = True) -> None:
        await self.ask(lambda: self.server.stream(stream).delete(sequence))

    async def clear(self, stream: str) -> None:
        await self.ask(lambda: self.server.stream(stream).messages.clear())

    async def consume(
        self, stream: str, name: str, pattern: str, handler: DeliveryHandler, *, lease: float, slots: int
    ) -> Consumer:
        def create() -> MemoryConsumer:
            consumer = MemoryConsumer(self.server.stream(stream), pattern, lease)
            return self.server.consumers.setdefault((stream, name), consumer)

        return _Consumer(self, await self.ask(create), handler, slots)


class _Subscription:
    def __init__(self, bus: MemoryBus, subject: str, handler: Handler, queue: str) -> None:
        self._bus = bus
        self._handler = handler
        self._unread: deque[Packet] = deque()
        self._is_open = True
        self._listener = Listener(subject, queue, lambda packet: bus.link.to_client(partial(self._receive, packet)))
        bus._attached[self] = None
        bus.link.to_server(partial(bus.server.listeners.append, self._listener), lossy=False)

    def _receive(self, packet: Packet) -> None:
        self._unread.append(packet)
        if len(self._unread) == 1:
            self._bus.tasks.spawn(self._handle())

    async def _handle(self) -> None:
        while self._unread and self._is_open:
            try:
                await self._handler(self._unread[0])
            finally:
                self._unread.popleft()

    def detach(self) -> None:
        self._bus._attached.pop(self, None)
        with suppress(ValueError):
            self._bus.server.listeners.remove(self._listener)

    async def unsubscribe(self) -> None:
        self._is_open = False
        self._bus.link.to_server(self.detach, lossy=False)

    async def drain(self) -> None:
        await self._bus.ask(self.detach, lossy=False)
        while self._unread and self._is_open:
            await asyncio.sleep(0.001)


class _Consumer:
    def __init__(self, bus: MemoryBus, consumer: MemoryConsumer, handler: DeliveryHandler, slots: int) -> None:
        self._bus = bus
        self._consumer = consumer
        self._handler = handler
        self._puller = Puller(0, lambda *lent: bus.link.to_client(partial(self._receive, *lent), lossy=False))
        bus._attached[self] = None
        bus.link.to_server(partial(consumer.pullers.append, self._puller), lossy=False)
        self._offer(slots)

    def _offer(self, slots: int) -> None:
        def offer() -> None:
            self._puller.free += slots
            self._consumer.lend()

        self._bus.link.to_server(offer, lossy=False)

    def _receive(self, stored: Stored, count: int) -> None:
        delivery = _Delivery(self._bus.link, self._consumer, stored, count)
        self._bus.tasks.spawn(self._handler(delivery)).add_done_callback(lambda _: self._offer(1))

    def detach(self) -> None:
        self._bus._attached.pop(self, None)
        with suppress(ValueError):
            self._consumer.pullers.remove(self._puller)

    async def stop(self) -> None:
        await self._bus.ask(self.detach, lossy=False)


class _Delivery:
    def __init__(self, link: Link, consumer: MemoryConsumer, message: Stored, count: int) -> None:
        self.message = message
        self.count = count
        self._link = link
        self._consumer = consumer

    async def acknowledge(self) -> None:
        self._link.to_server(partial(self._consumer.acknowledge, self.message.sequence))

    async def keep(self) -> None:
        await self.give_back(self._consumer.lease)

    async def give_back(self, delay: float) -> None:
        self._link.to_server(partial(self._consumer.postpone, self.message.sequence, delay))
