"""Serving requests that are safe to repeat, and so need none of an executor's care."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import msgspec
import structlog

from threadline.bus import Bus, Packet
from threadline.core.values import Failure, encode
from threadline.tasks import Tasks

log = structlog.get_logger()

R = TypeVar("R")

MAX_IN_HAND = 2048


@asynccontextmanager
async def replying(
    bus: Bus, subject: str, form: type[R], answer: Callable[[R], Awaitable[object]], drain: float
) -> AsyncIterator[None]:
    """Take a share of the requests to `subject`. One that cannot be answered gets `{"error": Failure}`."""
    tasks, decoder = Tasks(), msgspec.json.Decoder(form)

    async def reply_to(data: bytes) -> object:
        try:
            request = decoder.decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return {"error": Failure("invalid", f"The request is malformed: {str(error)[:300]}.")}
        try:
            return await answer(request)
        except Exception as error:
            log.exception("a request failed", subject=subject)
            return {"error": Failure("internal", f"The service raised {type(error).__name__}. Its log says why.")}

    async def serve(packet: Packet) -> None:
        await bus.publish(packet.reply, encode(await reply_to(packet.data)))

    async def accept(packet: Packet) -> None:
        if packet.reply and len(tasks) < MAX_IN_HAND:
            tasks.spawn(serve(packet))
        elif packet.reply:
            busy = Failure("unavailable", f"The service has {MAX_IN_HAND} requests in hand. Try again.", retryable=True)
            await bus.publish(packet.reply, encode({"error": busy}))

    subscription = await bus.subscribe(subject, accept, queue="executors")
    try:
        yield
    finally:
        await subscription.drain()
        await tasks.finish(drain)
