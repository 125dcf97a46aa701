"""Server-sent events, written no faster than the client reads them."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from litestar.types import ASGIApp, Receive, Scope, Send

from threadline.core.values import encode
from threadline_gateway.context import Request, context_of, while_wanted

KEEP_ALIVE_SECONDS = 15.0

_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # Else nginx holds events back.
]


def frame(value: object, id: int | None = None) -> bytes:
    """JSON escapes every line break, so no text can end a frame or forge a field."""
    data = b"data: %b\n\n" % encode(value)
    return data if id is None else b"id: %d\n%b" % (id, data)


def event_stream(
    request: Request,
    frames: AsyncGenerator[bytes, None],
    *,
    headers: Sequence[tuple[bytes, bytes]] = (),
    farewell: bytes = b"",
) -> ASGIApp:
    """Lasts until `frames` ends, the client leaves or the gateway closes. If it is cut short, `farewell` comes last."""

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        async def write(data: bytes) -> None:
            # This waits while the socket is full. What piles up meanwhile is bounded by the thread's feed.
            await send({"type": "http.response.body", "body": data, "more_body": bool(data)})

        async def relay() -> bool:
            async with aclosing(frames):
                async for data in frames:
                    await write(data)
            return True

        async def keep_alive() -> None:
            while True:
                await write(b": keep-alive\n\n")
                await asyncio.sleep(KEEP_ALIVE_SECONDS)

        await send({"type": "http.response.start", "status": 200, "headers": [*_HEADERS, *headers]})
        keeping_alive = asyncio.create_task(keep_alive())
        try:
            with context_of(request).metrics.open_streams.track_inprogress():
                if not await while_wanted(request, relay()) and farewell:
                    await write(farewell)
        finally:
            keeping_alive.cancel()
        await write(b"")

    return respond
