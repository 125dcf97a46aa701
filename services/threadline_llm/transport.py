"""An httpx transport for direct HTTP/1.1: kept-alive asyncio connections, read by llhttp through httptools.

httpx's own pool stalls with a thousand calls in flight, and aiohttp's client was a third of this service's CPU. This
one does only what a model call needs: a body that is known whole, and no proxy, redirect or cookie.
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from functools import cache
from ssl import SSLContext
from typing import cast

import aiohappyeyeballs
import httptools
import httpx

IDLE_SECONDS = 60.0
HEAD_START_SECONDS = 0.25
"""How long one of a host's addresses has before the next is tried beside it, as RFC 8305 advises."""

MAX_HEAD_BYTES = 256 * 1024
MAX_UNREAD_BYTES = 1024 * 1024
"""Reading stops while this much waits for the caller."""

_LINE_BREAK = re.compile(rb"[\r\n\0]")


@cache
def _tls() -> SSLContext:
    return httpx.create_ssl_context()


class DirectTransport(httpx.AsyncBaseTransport):
    """For one origin. It opens as many connections as there are calls at once."""

    def __init__(self, url: httpx.URL, connect_seconds: float) -> None:
        self._host = url.raw_host.decode()
        self._is_secure = url.scheme == "https"
        self._port = url.port or (443 if self._is_secure else 80)
        self._authority = url.netloc
        self._connect_seconds = connect_seconds
        self._idle = _Idle()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
        lines += [b"%b: %b" % header for header in request.headers.raw]
        if _LINE_BREAK.search(b"".join(lines)):
            raise httpx.LocalProtocolError("A header holds a line break.")
        if "host" not in request.headers:
            lines.append(b"Host: " + self._authority)
        lines += [b"Content-Length: %d\r\n" % len(request.content), request.content]
        connection = self._idle.take() or await self._connect()
        try:
            return await connection.exchange(b"\r\n".join(lines))
        except BaseException:
            connection.close()
            raise

    async def _connect(self) -> "_Connection":
        tls = _tls() if self._is_secure else None
        try:
            async with asyncio.timeout(self._connect_seconds):
                loop = asyncio.get_running_loop()
                # uvloop's own `create_connection` waits for each address in turn.
                addresses = await loop.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
                winner = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=HEAD_START_SECONDS)
                _, connection = await loop.create_connection(
                    lambda: _Connection(self._idle), sock=winner, ssl=tls, server_hostname=self._host if tls else None
                )
        except OSError as error:
            raise httpx.ConnectError(str(error) or "The connection timed out") from error
        return connection

    async def aclose(self) -> None:
        self._idle.close()


class _Idle:
    """The connections that wait for a call, oldest first. One timer serves them all, so a call sets none."""

    def __init__(self) -> None:
        self._expiries: dict[_Connection, float] = {}
        self._timer: asyncio.TimerHandle | None = None

    def take(self) -> "_Connection | None":
        """The one that was used last, so that the others grow old and go."""
        return self._expiries.popitem()[0] if self._expiries else None

    def add(self, connection: "_Connection") -> None:
        self._expiries[connection] = asyncio.get_running_loop().time() + IDLE_SECONDS
        if self._timer is None:
            self._expire()

    def discard(self, connection: "_Connection") -> None:
        self._expiries.pop(connection, None)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        for connection in list(self._expiries):
            connection.close()

    def _expire(self) -> None:
        loop, self._timer = asyncio.get_running_loop(), None
        for connection, expiry in list(self._expiries.items()):
            if expiry > loop.time():
                self._timer = loop.call_at(expiry, self._expire)
                return
            connection.close()


class _Connection(asyncio.Protocol, httpx.AsyncByteStream):
    """It is also the body of its present response."""

    def __init__(self, idle: _Idle) -> None:
        self._idle = idle
        self._parser = httptools.HttpResponseParser(self)
        self._reader: asyncio.Future[None] | None = None
        self._error: Exception | None = None
        self._begin()

    def _begin(self) -> None:
        self._headers: list[tuple[bytes, bytes]] = []
        self._status = self._head_bytes = 0
        self._unread = bytearray()
        self._is_whole = self._is_reusable = self._is_paused = False

    async def exchange(self, message: bytes) -> httpx.Response:
        self._begin()
        self._socket.write(message)
        while not self._status:
            await self._more()
        return httpx.Response(self._status, headers=self._headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._unread or not self._is_whole:
            if self._unread:
                data, self._unread = bytes(self._unread), bytearray()
                yield data
            else:
                await self._more()

    async def aclose(self) -> None:
        """Leaving a response before its end closes the connection, which tells the provider to stop."""
        if self._is_reusable and self._error is None and not self._is_paused:
            self._idle.add(self)
        else:
            self.close()

    def close(self) -> None:
        self._idle.discard(self)
        self._socket.abort()

    async def _more(self) -> None:
        if self._error is not None:
            raise self._error
        if self._is_paused:
            self._is_paused = False
            self._socket.resume_reading()
        self._reader = asyncio.get_running_loop().create_future()
        await self._reader

    def _wake(self) -> None:
        if self._reader is not None and not self._reader.done():
            self._reader.set_result(None)

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self.close()
        self._wake()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        # A body with no stated length ends with the connection.
        is_framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self._headers)
        self._is_whole |= bool(self._status) and not is_framed and error is None
        self._fail(httpx.ReadError(str(error or "The connection closed before the response ended")))

    def data_received(self, data: bytes) -> None:
        if self._is_whole:
            return self._fail(httpx.RemoteProtocolError("The server spoke out of turn"))
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._fail(httpx.RemoteProtocolError("The response is not valid HTTP/1.1"))
        if not self._status:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                return self._fail(httpx.RemoteProtocolError(f"The response's head is over {MAX_HEAD_BYTES} bytes"))
        if len(self._unread) > MAX_UNREAD_BYTES and not self._is_paused:
            self._is_paused = True
            self._socket.pause_reading()
        return self._wake()

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._status:
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self._status = status
        else:
            self._headers = []

    def on_body(self, data: bytes) -> None:
        self._unread += data

    def on_message_complete(self) -> None:
        if self._status:
            self._is_whole, self._is_reusable = True, self._parser.should_keep_alive()
