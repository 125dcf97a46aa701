"""One attempt over HTTP.

This calls httpx's transport directly. The client above it parses the URL and merges headers and cookies on every
request, which costs more than all the rest of a model call.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from typing import cast
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx
from aiohttp.http import HttpProcessingError
from httpx_aiohttp import AiohttpTransport

from threadline.core.steps import ModelReply
from threadline.errors import SetupError
from threadline_llm import errors, retries
from threadline_llm.errors import ProviderError
from threadline_llm.retries import Patience
from threadline_llm.transport import IDLE_SECONDS, DirectTransport
from threadline_llm.wire import Piece, Reader

MAX_RESPONSE_BYTES = 128 * 1024 * 1024
"""A stream spends up to 500 bytes on each token."""

MAX_ERROR_BYTES = 64 * 1024

Show = Callable[[Piece], Awaitable[None]]

# The transport for proxies turns only some of aiohttp's errors into httpx's.
_NETWORK_ERRORS = (httpx.TransportError, aiohttp.ClientError, HttpProcessingError, OSError)

_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "text/event-stream, application/json",
    "Accept-Encoding": "identity",
    "User-Agent": "threadline",
}


class Endpoint:
    def __init__(self, url: httpx.URL, headers: Mapping[str, str], patience: Patience) -> None:
        self._url = url
        self._headers = httpx.Headers(_HEADERS)
        self._headers.update(headers)
        self._patience = patience
        self._extensions = {"timeout": {"connect": patience.connect}}
        self._transport: httpx.AsyncBaseTransport
        if proxy := _proxy_for(url):
            # The executor's slots bound the connections.
            limits = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
            self._transport = AiohttpTransport(limits=limits, proxy=proxy)
        else:
            self._transport = DirectTransport(url, patience.connect)

    async def close(self) -> None:
        await self._transport.aclose()

    async def exchange(self, body: bytes, reader: Reader, show: Show) -> ModelReply:
        """Raises `ProviderError`. Leaving early, as on cancellation, closes the connection."""
        request = self._request(body)
        try:
            async with asyncio.timeout(self._patience.stall) as timer:
                response = await self._transport.handle_async_request(request)
                stream = cast(httpx.AsyncByteStream, response.stream)
                try:
                    if not response.is_success:
                        error = errors.from_response(response.status_code, await _start_of(stream))
                        raise retries.heed(error, response.headers, time.time())
                    await self._read(stream, reader, show, timer)
                finally:
                    await stream.aclose()
        except _NETWORK_ERRORS as error:
            # Once the model has finished, only the count of tokens is lost. That is not worth a second reply.
            if not reader.is_whole:
                raise self._explain(error, timer.expired()) from None
        for piece in reader.feed(b""):
            await show(piece)
        return reader.reply()

    async def post(self, body: bytes) -> bytes:
        """For a reply that is not streamed, and so comes whole within one stall. Raises `ProviderError`."""
        try:
            async with asyncio.timeout(self._patience.stall) as timer:
                response = await self._transport.handle_async_request(self._request(body))
                stream = cast(httpx.AsyncByteStream, response.stream)
                try:
                    if not response.is_success:
                        raise errors.from_response(response.status_code, await _start_of(stream))
                    return await _start_of(stream, MAX_RESPONSE_BYTES)
                finally:
                    await stream.aclose()
        except _NETWORK_ERRORS as error:
            raise self._explain(error, timer.expired()) from None

    def _request(self, body: bytes) -> httpx.Request:
        request = httpx.Request(
            "POST", self._url, headers=self._headers, stream=httpx.ByteStream(body), extensions=self._extensions
        )
        request.read()
        return request

    async def _read(self, stream: AsyncIterable[bytes], reader: Reader, show: Show, timer: asyncio.Timeout) -> None:
        patience, now = self._patience, asyncio.get_running_loop().time
        deadline, size = now() + patience.attempt, 0
        async for data in stream:
            if (size := size + len(data)) > MAX_RESPONSE_BYTES:
                raise ProviderError("invalid_reply", f"sent more than {MAX_RESPONSE_BYTES} bytes", retryable=False)
            events, was_over = reader.events, reader.is_over
            for piece in reader.feed(data):
                await show(piece)
            if reader.is_over and not was_over:
                timer.reschedule(now() + patience.after_end)
            elif reader.events > events:
                if now() > deadline:
                    what = f"was still writing after {patience.attempt:g} s"
                    raise ProviderError("provider_timeout", what, retryable=False)
                timer.reschedule(now() + (patience.after_finish if reader.is_whole else patience.stall))

    def _explain(self, error: Exception, stalled: bool) -> ProviderError:
        if stalled:
            return ProviderError("provider_timeout", f"sent nothing for {self._patience.stall:g} s", retryable=True)
        said = str(error) or type(error).__name__
        if isinstance(error.__cause__, aiohttp.ClientSSLError | ssl.SSLError):
            return ProviderError("provider_unavailable", "failed the TLS handshake", said, retryable=False)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return ProviderError("provider_unavailable", "could not be reached", said, retryable=True)
        return ProviderError("provider_unavailable", "broke the connection", said, retryable=True)


async def _start_of(stream: AsyncIterable[bytes], limit: int = MAX_ERROR_BYTES) -> bytes:
    body = bytearray()
    async for data in stream:
        body += data
        if len(body) > limit:
            break
    return bytes(body)


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc.decode()) or proxy_bypass(url.host):
        return None
    try:
        proxy = httpx.Proxy(address if "://" in address else f"http://{address}")
    except (ValueError, httpx.InvalidURL):
        proxy = None
    if proxy is None or proxy.url.scheme not in ("http", "https"):
        # The address is not quoted, since it may hold a password.
        raise SetupError(
            f"The proxy for {url.host} is not an http:// or https:// address. "
            f"Correct {url.scheme.upper()}_PROXY, or add the host to NO_PROXY."
        )
    return proxy
