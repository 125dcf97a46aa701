"""The listening socket, and uvicorn as one task among a service's others."""

import asyncio
import ipaddress
import math
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from litestar.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame

from threadline.core.values import MAX_VALUE_BYTES, encode
from threadline.errors import SetupError
from threadline_gateway.replies import PROBLEM_TYPE, Problem

MAX_HEAD_BYTES = 64 * 1024
HEAD_SECONDS = 75.0
PING_SECONDS = 20
PONG_SECONDS = 60
STUCK_SECONDS = 2.0
"""How long a client that has stopped reading may hold up a gateway that is closing."""
IDLE_SECONDS = 75
"""Longer than proxies and clients keep an idle connection, so that they never reuse one as it closes."""


def require_loopback(host: str) -> None:
    if not ipaddress.ip_address(host).is_loopback:
        raise SetupError(
            f"The gateway has no key, so it will not listen on {host}, where other machines could reach it. "
            "Set THREADLINE_API_KEY, make a key with `threadline keys create`, or set THREADLINE_HOST to 127.0.0.1."
        )


def listen(host: str, port: int) -> socket.socket:
    try:
        # Sorting puts IPv4 first, which is where most clients look for `localhost`.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        bound = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SetupError(
            f"The gateway cannot listen on {host}:{port}: {error}. Change THREADLINE_HOST or THREADLINE_PORT."
        ) from None
    # asyncio turns off Nagle's algorithm, which would hold tokens back, only for a socket that names its protocol.
    return socket.socket(family, kind, protocol, bound.detach())


@asynccontextmanager
async def running(app: ASGIApp, listener: socket.socket, drain: float) -> AsyncIterator[None]:
    """On leaving, requests in progress get `drain` seconds."""
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=_BoundedProtocol,
        ws=_BoundedWebSocket,
        ws_max_size=MAX_VALUE_BYTES,
        ws_per_message_deflate=False,  # Its tables would cost more memory than all the rest of a connection.
        ws_ping_interval=PING_SECONDS,
        ws_ping_timeout=PONG_SECONDS,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=math.ceil(drain),
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are for `run_service`.


class _BoundedProtocol(HttpToolsProtocol):
    """httptools would collect headers of any length and at any pace, before anyone has checked a key."""

    _head_bytes: int | None = None
    """None unless a request's head is arriving."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(HEAD_SECONDS, transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0
        if self._deadline.cancelled():
            self._deadline = self.loop.call_later(HEAD_SECONDS, self.transport.abort)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._deadline.cancel()
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The request's headers are over the limit of {MAX_HEAD_BYTES} bytes.")
                return
            self._head_bytes += len(data)
        super().data_received(data)

    def send_400_response(self, msg: str) -> None:
        body = encode(Problem("Bad Request", 400, msg))
        head = f"HTTP/1.1 400 Bad Request\r\ncontent-type: {PROBLEM_TYPE}\r\ncontent-length: {len(body)}\r\n"
        self.transport.write(f"{head}connection: close\r\n\r\n".encode() + body)
        self.transport.close()

    def shutdown(self) -> None:
        super().shutdown()
        _drop_if_stuck(self.transport)


class _BoundedWebSocket(WebSocketsSansIOProtocol):
    """uvicorn would keep any number of pongs for a client that does not read, and of empty pieces of a message."""

    def handle_ping(self) -> None:
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()

    def handle_cont(self, event: Frame) -> None:
        if event.data or event.fin:
            super().handle_cont(event)

    def shutdown(self) -> None:
        super().shutdown()
        _drop_if_stuck(self.transport)


def _drop_if_stuck(transport: asyncio.Transport, unsent_before: int | None = None) -> None:
    """Closing a transport waits until all is sent, which may be never."""
    unsent = transport.get_write_buffer_size()
    if unsent and unsent == unsent_before:
        transport.abort()
    elif unsent or not transport.is_closing():
        asyncio.get_running_loop().call_later(STUCK_SECONDS, _drop_if_stuck, transport, unsent)
