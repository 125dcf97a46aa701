"""A JetStream consumer that asks only for as many messages as it has free slots."""

import asyncio
from contextlib import suppress

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from threadline.bus.base import Bus, DeliveryHandler, Stored
from threadline.bus.jetstream import NANOSECONDS
from threadline.tasks import Tasks

MAX_BATCH = 64
PULL_SECONDS = 1.0
"""A frozen worker is still sent messages for this long."""


class NatsDelivery:
    def __init__(self, bus: Bus, message: Msg) -> None:
        metadata = message.metadata
        self.message = Stored(message.subject, metadata.sequence.stream, message.data)
        self.count = metadata.num_delivered
        self._bus = bus
        self._reply = message.reply

    async def acknowledge(self) -> None:
        await self._bus.publish(self._reply, b"+ACK")

    async def keep(self) -> None:
        await self._bus.publish(self._reply, b"+WPI")

    async def give_back(self, delay: float) -> None:
        await self._bus.publish(self._reply, b'-NAK {"delay": %d}' % (delay * NANOSECONDS) if delay else b"-NAK")


class PullConsumer:
    """Keeps one pull open at a time, and opens the next when it is used up or has expired."""

    def __init__(self, bus: Bus, client: Client, tasks: Tasks, name: str, handler: DeliveryHandler, slots: int) -> None:
        self._bus = bus
        self._client = client
        self._tasks = tasks
        self._subject = f"$JS.API.CONSUMER.MSG.NEXT.{name}"
        self._inbox = client.new_inbox()
        self._handler = handler
        self._free = slots
        self._asked = 0
        self._has_room = asyncio.Event()
        self._used_up = asyncio.Event()

    async def start(self) -> None:
        self._subscription = await self._client.subscribe(self._inbox, cb=self._receive)
        self._pulling = self._tasks.spawn(self._pull())

    async def stop(self) -> None:
        self._pulling.cancel()
        with suppress(nats.errors.Error, TimeoutError):
            await asyncio.wait_for(self._subscription.drain(), PULL_SECONDS)  # type: ignore[no-untyped-call]

    async def _pull(self) -> None:
        while True:
            while self._free <= 0:
                self._has_room.clear()
                await self._has_room.wait()
            if not self._bus.is_connected:
                # Pulls made now would be buffered, and would together ask for more than there is room for.
                await asyncio.sleep(0.1)
                continue
            self._asked = min(self._free, MAX_BATCH)
            self._used_up.clear()
            request = {"batch": self._asked, "expires": int(PULL_SECONDS * NANOSECONDS)}
            await self._bus.publish(self._subject, msgspec.json.encode(request), self._inbox)
            with suppress(TimeoutError):
                async with asyncio.timeout(PULL_SECONDS * 1.5):
                    await self._used_up.wait()

    async def _receive(self, message: Msg) -> None:
        if not message.reply:
            # Any status but "expired" is an error, after which the timeout serves as a pause.
            if message.headers and message.headers.get("Status") == "408":
                self._used_up.set()
            return
        delivery = NatsDelivery(self._bus, message)
        self._asked -= 1
        if self._asked <= 0:
            self._used_up.set()
        if self._free <= 0:
            await delivery.give_back(0)
            return
        self._free -= 1
        self._tasks.spawn(self._handler(delivery)).add_done_callback(self._release)

    def _release(self, _: object) -> None:
        self._free += 1
        self._has_room.set()
