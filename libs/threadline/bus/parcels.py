"""Packets over the server's size limit, such as a long prompt. They never touch a disk.

The sender publishes an empty message with the header `Threadline-Parcel: <subject> <size>`. The receiver requests
that subject with a byte offset, in decimal, until it has every byte. Pushing pieces would not do: each could go to a
different member of a queue group. The subject begins with `_INBOX.`, or a sender could have the receiver write to any
subject that the receiver may.
"""

import asyncio
import secrets
from contextlib import suppress

from threadline.bus.base import MAX_MESSAGE_BYTES, MAX_PACKET_BYTES, Bus, Handler, Packet
from threadline.errors import TooLargeError
from threadline.tasks import Tasks

PARCEL_HEADER = "Threadline-Parcel"
COLLECT_SECONDS = 10.0


class Parcels:
    def __init__(self, bus: Bus, tasks: Tasks, inbox: str) -> None:
        self._inbox = inbox
        self._bus = bus
        self._tasks = tasks

    async def offer(self, data: bytes) -> str:
        """Keep `data` until it has been collected once, or for `COLLECT_SECONDS`. Gives the header's value."""
        if len(data) > MAX_PACKET_BYTES:
            raise TooLargeError(f"{len(data)} bytes is over the limit of {MAX_PACKET_BYTES} for one message.")
        collected = asyncio.Event()

        async def serve(request: Packet) -> None:
            start = int(request.data)
            await self._bus.publish(request.reply, data[start : start + MAX_MESSAGE_BYTES])
            if start + MAX_MESSAGE_BYTES >= len(data):
                collected.set()

        async def expire() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(collected.wait(), COLLECT_SECONDS)
            await subscription.unsubscribe()

        subject = f"{self._inbox}.parcel.{secrets.token_hex(12)}"
        subscription = await self._bus.subscribe(subject, serve)
        self._tasks.spawn(expire())
        return f"{subject} {len(data)}"

    def collect(self, header: str, envelope: Packet, handler: Handler) -> None:
        subject, size = header.split()
        if subject.startswith("_INBOX.") and int(size) <= MAX_PACKET_BYTES:
            self._tasks.spawn(self._collect(subject, int(size), envelope, handler))

    async def _collect(self, subject: str, size: int, envelope: Packet, handler: Handler) -> None:
        data = bytearray()
        while len(data) < size:
            piece = await self._bus.request(subject, b"%d" % len(data), COLLECT_SECONDS)
            if not piece:
                return
            data += piece
        await handler(envelope._replace(data=bytes(data)))
