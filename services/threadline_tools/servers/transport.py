"""Turns a server's entry in the config into a pair of streams."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context
from pathlib import Path
from typing import Self

from mcp.client._transport import ReadStream, TransportStreams
from mcp.client.stdio import stdio_client
from mcp.shared.message import SessionMessage

from threadline.config import ServerConfig
from threadline_tools.servers import web
from threadline_tools.servers.launch import parameters
from threadline_tools.servers.stderr import Stderr


@asynccontextmanager
async def open_streams(
    config: ServerConfig, folder: Path, stderr: Stderr, on_end: Callable[[], None]
) -> AsyncIterator[TransportStreams]:
    async with AsyncExitStack() as stack:
        if config.url is None:
            transport = stdio_client(parameters(config, folder), stack.enter_context(stderr.open()))
        else:
            transport = web.connect(config.url, config, on_end)
        read, write = await stack.enter_async_context(transport)
        yield _Watched(read, on_end), write


class _Watched:
    """A server's output, which says when it ends.

    The SDK reveals a dead server only by failing a call, and then nobody can tell whether that call was received.
    """

    def __init__(self, stream: ReadStream[SessionMessage | Exception], on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    @property
    def last_context(self) -> Context | None:
        """The SDK handles a server's request in the context of the call on whose stream it came."""
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> SessionMessage | Exception:
        return await self._stream.receive()

    async def aclose(self) -> None:
        self._on_end()
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage | Exception:
        try:
            return await anext(self._stream)
        except Exception:
            self._on_end()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
