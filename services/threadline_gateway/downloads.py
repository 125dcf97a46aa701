"""An archive as a reply."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from litestar.types import ASGIApp, Receive, Scope, Send

from threadline_gateway.context import Request, while_wanted

ARCHIVE_TYPE = "application/x-ndjson"


async def download(request: Request, rest: AsyncGenerator[bytes, None], more: Mapping[str, str]) -> ASGIApp:
    """Written no faster than it is read. One that fails or is given up is cut off, so that none takes it for whole."""
    first = await anext(rest)  # A thread that is not there fails here, before the status is sent.

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        async def relay() -> None:
            await send({"type": "http.response.body", "body": first, "more_body": True})
            async for line in rest:
                await send({"type": "http.response.body", "body": line, "more_body": True})
            await send({"type": "http.response.body", "body": b"", "more_body": False})

        headers = [(name.encode(), value.encode()) for name, value in {**more, "content-type": ARCHIVE_TYPE}.items()]
        async with aclosing(rest):
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await while_wanted(request, relay())

    return respond
