"""The two HTTP transports, and what HTTP itself tells of whether a server took a request.

The SDK reports a refused connection, an expired session and a reply that broke off in much the same way. Only after the
last of those may a tool have run. The SDK sends each request in its caller's context, so a `Receipt` left there sees
just that caller's exchanges.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from threadline.config import ServerConfig
from threadline.core.values import MAX_VALUE_BYTES
from threadline.errors import SetupError

MAX_REPLY_BYTES = 2 * MAX_VALUE_BYTES
"""Above the limit on a result, so that one a little over it is read, and reported as too large rather than as lost."""

CONNECT_SECONDS = 10.0
FAREWELL_SECONDS = 2.0
IDLE_SECONDS = 2.0
"""Under any usual server's keep-alive. A call sent on a connection just as the server closed it would be in doubt."""

UNREACHABLE = 0
"""In place of a status, when no connection could be made."""

_LOOPBACK = ("all://localhost", "all://127.0.0.1", "all://[::1]")


class Receipt:
    """What became of the POSTs made in a `with` block."""

    def __init__(self) -> None:
        self.status: int | None = None
        self.unrefused = 0

    def __enter__(self) -> Self:
        self._token = _receipt.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _receipt.reset(self._token)

    def note(self, status: int) -> None:
        self.status = status
        # A 5xx may come from a proxy that gave up on a server still at work.
        if status == UNREACHABLE or 300 <= status < 500:
            self.unrefused -= 1

    @property
    def was_turned_away(self) -> bool:
        return self.status is not None and self.unrefused == 0


_receipt: ContextVar[Receipt] = ContextVar("receipt")


def explain(status: int) -> str:
    if status == UNREACHABLE:
        return "No connection could be made to its url. Check that it is up, and its certificate if it has one."
    if status in (401, 403):
        return f"It answered HTTP {status}. Check its bearer_token and headers."
    if status < 400 or status in (404, 405):
        return f"It answered HTTP {status}. Check its url and transport."
    return f"It answered HTTP {status}."


def credentials_of(config: ServerConfig) -> set[str]:
    """Each header's value, with and without its scheme, and the parts of the address that could be a key."""
    address = urlsplit(config.url or "")
    values = {*config.headers.values(), config.bearer_token.get_secret_value() if config.bearer_token else ""}
    values |= {config.url or "", address.password or "", *(each.partition("=")[2] for each in address.query.split("&"))}
    values = {value.strip() for value in values}
    return values | {value.rpartition(" ")[2] for value in values} | set(map(unquote, values))


@asynccontextmanager
async def connect(url: str, config: ServerConfig, on_broken: Callable[[], None]) -> AsyncIterator[TransportStreams]:
    """`on_broken` is called when the transport can send no more, if the SDK would not say so."""
    if config.transport == "sse":
        http = _Client(_headers(config), on_broken)
        async with sse_client(
            url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_REPLY_BYTES
        ) as streams:
            yield streams
        return
    async with (
        _Client(_headers(config), lambda: None) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_REPLY_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def _headers(config: ServerConfig) -> dict[str, str]:
    headers = {name.lower(): value.strip() for name, value in config.headers.items()}
    if config.bearer_token is not None:
        headers["authorization"] = f"Bearer {config.bearer_token.get_secret_value().strip().removeprefix('Bearer ')}"
    for name, value in headers.items():
        # The library's own complaint would quote the value.
        if not (value.isascii() and value.isprintable()):
            raise SetupError(f"Its {name} header holds a line break or a character outside ASCII. Remove that.")
    return headers


class _Client(httpx2.AsyncClient):
    def __init__(self, headers: dict[str, str], on_failed_post: Callable[[], None]) -> None:
        super().__init__(
            headers=headers,
            # Each call has a deadline of its own, and the service's slots bound their number.
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=IDLE_SECONDS),
            # A proxy from the environment could not reach this machine, and need not see its tokens.
            mounts=dict.fromkeys(_LOOPBACK),
        )
        self._on_failed_post = on_failed_post

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method == "DELETE":
            request.extensions["timeout"] = httpx2.Timeout(FAREWELL_SECONDS).as_dict()
        if request.method != "POST":
            return await super().send(request, **options)
        receipt = _receipt.get(None) or Receipt()
        receipt.unrefused += 1
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
                receipt.note(UNREACHABLE)
            self._on_failed_post()
            raise
        receipt.note(response.status_code)
        if response.is_error:
            self._on_failed_post()
        # A stream's events are bounded one by one, since it may stay open for days.
        is_stream = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        if not is_stream and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _Bounded(response.stream)
        return response


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise OversizedError(f"A reply is over the limit of {MAX_REPLY_BYTES} bytes.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class OversizedError(httpx2.ReadError):
    pass
