"""One connection to one MCP server's process, from its handshake to its end."""

import asyncio
import logging
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

import structlog
from mcp import Client, MCPError
from mcp.client._transport import ReadStream, TransportStreams
from mcp.client.stdio import stdio_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.shared.message import SessionMessage
from mcp_types import CONNECTION_CLOSED

from threadline.config import ServerConfig
from threadline.config.redaction import redact
from threadline.core.steps import UNKNOWN_OUTCOME, CallTool
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.tools.declaration import DEFAULT_TIMEOUT
from threadline_tools.outcomes import Outcome, failure, timed_out
from threadline_tools.servers.content import outcome_of
from threadline_tools.servers.launch import parameters, secrets_of
from threadline_tools.servers.offered import Offered, list_tools
from threadline_tools.servers.stderr import Stderr

log = structlog.get_logger()


def _without_the_line(record: logging.LogRecord) -> bool:
    record.exc_info = None
    return True


# The SDK logs each line of a server's output that it cannot parse, and such a line may hold a secret.
logging.getLogger("mcp.client.stdio").addFilter(_without_the_line)


class Session:
    offered: Offered
    _client: Client

    def __init__(self, name: str, config: ServerConfig, folder: Path, handshake: float) -> None:
        self._name = name
        self._parameters = parameters(config, folder)
        self._timeout = config.read_timeout_seconds or DEFAULT_TIMEOUT
        self._handshake = handshake
        self._secrets = secrets_of(config)
        self._stderr = Stderr(self._secrets)
        self._deadline: asyncio.Timeout | None = None
        self._problem = ""
        self._opened = asyncio.Event()
        self._ended = asyncio.Event()
        self._suspect = False

    @property
    def is_ready(self) -> bool:
        return self._opened.is_set() and not self._ended.is_set() and not self._suspect

    async def run(self) -> None:
        """The process's whole life, since the SDK must be entered and left in one task. `end` stops it.

        Cancelling it instead could interrupt the SDK's shutdown, and leave the process behind.
        """
        try:
            with self._stderr.open() as errlog:
                async with stdio_client(self._parameters, errlog) as (read, write):
                    await self._converse((_Watched(read, self._ended), write))
        except Exception as error:
            self._fail(error)

    async def opened(self) -> None:
        await self._opened.wait()
        if self._problem:
            raise SetupError(self._problem)

    def end(self) -> None:
        self._ended.set()
        if self._deadline is not None and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def recover(self) -> bool:
        """After a timeout, tell a slow tool from a server that has hung, which would put every later call in doubt."""
        if not self._ended.is_set():
            with suppress(Exception):
                async with asyncio.timeout(self._handshake):
                    await self._client.list_tools()
                self._suspect = False
                return True
            log.warning("an MCP server stopped answering, and will be restarted", server=self._name)
        self.end()
        return False

    async def call(self, request: CallTool) -> Outcome:
        if refusal := self.offered.refusal(request):
            return refusal
        server = f"The MCP server {self._name!r}"
        if self._ended.is_set():
            return self._failure("server_unavailable", f"{server} stopped before {request.tool} was sent to it.")
        try:
            async with asyncio.timeout(self._timeout):
                result = await self._client.call_tool(request.tool, request.arguments)
        except TimeoutError:
            self._suspect = True
            message = f"{server} did not answer {request.tool} within {self._timeout:g} s (read_timeout_seconds)."
            return timed_out(request, message + self._stderr.tail())
        except MCPError as error:
            if _is_loss(error):
                self.end()
                return self._failure(UNKNOWN_OUTCOME, f"{server} stopped before it answered {request.tool}.")
            return failure("tool_error", f"{server} refused {request.tool}: {redact(error.message, self._secrets)}")
        except Exception as error:
            reason = f"{server} answered {request.tool} with something unreadable ({type(error).__name__})."
            return self._failure(UNKNOWN_OUTCOME, reason)
        return outcome_of(result, self._secrets)

    async def _converse(self, streams: TransportStreams) -> None:
        # A result that breaks its own output schema is still the result of a call that ran.
        client = self._client = Client(nullcontext(streams), cache=None, validate_tool_results=False)
        try:
            async with asyncio.timeout(0 if self._ended.is_set() else self._handshake) as self._deadline, client:
                self.offered = await list_tools(client)
                self._deadline.reschedule(None)
                self._deadline = None
                self._opened.set()
                await self._ended.wait()
        except Exception as error:
            self._fail(error)
        finally:
            self._deadline = None

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            reason = f"It did not answer the handshake within {self._handshake:g} s."
        elif isinstance(error, MCPError) and _is_loss(error):
            reason = "It exited during the handshake."
        else:
            reason = redact(f"{type(error).__name__}: {str(error).rstrip('.')}.", self._secrets)
        self._problem = self._problem or f"{reason} Check its entry under mcp.servers.{self._stderr.tail()}"
        self._ended.set()
        self._opened.set()

    def _failure(self, code: str, message: str) -> Failure:
        return failure(code, message + self._stderr.tail())


def _is_loss(error: MCPError) -> bool:
    """A server that is shutting down says so itself, under a code that others use for any error."""
    is_farewell = (error.code, error.message) == (CONNECTION_CLOSED, "Connection closed")
    return is_farewell or isinstance(error, ConnectionClosedError)


class _Watched:
    """A server's output, which says when it ends.

    The SDK reveals a dead server only by failing a call, and then nobody can tell whether that call was received.
    """

    def __init__(self, stream: ReadStream[SessionMessage | Exception], ended: asyncio.Event) -> None:
        self._stream = stream
        self._ended = ended

    async def receive(self) -> SessionMessage | Exception:
        return await self._stream.receive()

    async def aclose(self) -> None:
        self._ended.set()
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage | Exception:
        try:
            return await anext(self._stream)
        except Exception:
            self._ended.set()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
