"""One connection to one MCP server, from its handshake to its end.

opening -> ready <-> doubted -> retired -> ended

A session is doubted when its tools may have changed or its server may have gone. Listing the tools again settles both.
If that fails it is retired: it takes no more requests, and ends when those in hand have.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import structlog
from mcp import Client
from mcp_types import (
    INVALID_REQUEST,
    CallToolResult,
    ElicitationCapability,
    ElicitRequestParams,
    ElicitResult,
    ErrorData,
    FormElicitationCapability,
    ListRootsResult,
    ToolListChangedNotification,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from threadline.calls import Call
from threadline.config import ServerConfig
from threadline.config.redaction import redact
from threadline.core.steps import UNKNOWN_OUTCOME, CallTool, Fetch, Fetched, Question
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.tools.declaration import DEFAULT_TIMEOUT
from threadline_tools.outcomes import Outcome, Unsent, failure, timed_out
from threadline_tools.servers import faults
from threadline_tools.servers.answers import Answers, Bookmark
from threadline_tools.servers.content import outcome_of
from threadline_tools.servers.elicitation import Rounds, question_of, relay
from threadline_tools.servers.fetching import fetch
from threadline_tools.servers.launch import roots_of, secrets_of
from threadline_tools.servers.offered import Offered, list_tools
from threadline_tools.servers.open_calls import OpenCall, Switchboard, is_labelled
from threadline_tools.servers.progress import Progress, Show
from threadline_tools.servers.stderr import Stderr
from threadline_tools.servers.transport import open_streams
from threadline_tools.servers.web import Receipt

log = structlog.get_logger()
faults.mute_quotations()

RECHECK_SECONDS = 60.0
"""How often a remote server's tools are listed anyway, since it can be replaced, or lose a notice, without a sign."""

RELISTEN_SECONDS = 5.0

T = TypeVar("T")


class Session:
    offered: Offered
    _client: Client

    def __init__(self, name: str, config: ServerConfig, folder: Path, handshake: float) -> None:
        self.timeout = config.read_timeout_seconds or DEFAULT_TIMEOUT
        self._name = name
        self._config = config
        self._folder = folder
        self._handshake = handshake
        self._roots = roots_of(config, folder)
        self._secrets = secrets_of(config)
        self._stderr = Stderr(self._secrets)
        self._deadline: asyncio.Timeout | None = None
        self._problem = ""
        self._opened = asyncio.Event()
        self._doubted = asyncio.Event()
        self._ended = asyncio.Event()
        self._is_retired = False
        self._is_legacy = False
        self._in_hand = 0
        self._fetching = 0
        self._board = Switchboard(self.timeout)

    @property
    def is_alive(self) -> bool:
        return not self._is_retired

    @property
    def is_ready(self) -> bool:
        return self._opened.is_set() and not self._doubted.is_set()

    async def run(self) -> None:
        """The connection's whole life, since the SDK must be entered and left in one task. `end` stops it.

        Cancelling it instead could interrupt the SDK's shutdown, and leave a process behind.
        """
        with Receipt() as receipt:
            try:
                async with AsyncExitStack() as stack:
                    try:
                        await self._open(stack)
                    except Exception as error:
                        self._fail(error, receipt)  # At once, since stopping a process takes seconds.
                    await self._ended.wait()
            except Exception as error:
                self._fail(error, receipt)

    async def opened(self) -> None:
        await self._opened.wait()
        if self._problem:
            raise SetupError(self._problem)

    async def doubted(self) -> None:
        try:
            await asyncio.wait_for(self._doubted.wait(), RECHECK_SECONDS if self._config.url else None)
        except TimeoutError:
            self._doubted.set()

    def end(self) -> None:
        self._on_end()
        if self._deadline is not None and not self._deadline.expired():
            self._deadline.reschedule(0)

    async def recover(self) -> bool:
        """Whether the session can go on. This tells a slow tool from a server that has hung."""
        if self.is_alive:
            self._doubted.clear()
            with suppress(Exception):
                async with asyncio.timeout(self._handshake):
                    self.offered = await list_tools(self._client, self._config)
                return True
        if not self._problem:
            self._problem = f"Its connection was lost.{self._stderr.tail()}"
            log.warning("an MCP server stopped answering", server=self._name, reason=self._problem)
        self._is_retired = True
        self._doubted.set()
        self._board.hang_up()
        self._end_if_spent()
        return False

    async def call(self, call: Call, request: CallTool, show: Show) -> Outcome | Unsent | Question | OpenCall:
        """From its start. What it has asked before is answered as it was then."""
        if refusal := self.offered.refusal(request):
            return refusal
        if not self._is_legacy:
            outcome = await self._play(call, request, show, Answers(call.exchanges))
            assert outcome is not None
            return outcome

        async def send() -> Outcome:
            with Progress(show, self._secrets) as progress:
                result = await self._client.call_tool(request.tool, request.arguments, progress_callback=progress)
            return outcome_of(result, self._secrets)

        open_call = OpenCall(self._board, request.tool, Answers(call.exchanges))
        await open_call.begin(partial(self._exchange, request, request.tool, send))
        return open_call

    async def resume(
        self, call: Call, request: CallTool, show: Show, mark: Bookmark
    ) -> Outcome | Unsent | Question | None:
        """With the last answer. None if the server no longer knows the call."""
        if self._is_legacy:
            return None
        return self.offered.refusal(request) or await self._play(
            call, request, show, Answers(call.exchanges[-1:]), mark
        )

    async def fetch(self, request: Fetch) -> Fetched | Failure | Unsent:
        what = f"the request for its {request.what} {request.name[:200]}".rstrip()
        self._fetching += 1
        try:
            return await self._exchange(request, what, lambda: fetch(self._client, request))
        finally:
            self._fetching -= 1

    async def _play(
        self, call: Call, request: CallTool, show: Show, answers: Answers, mark: Bookmark | None = None
    ) -> Outcome | Unsent | Question | None:
        async def send() -> Outcome | Question | None:
            rounds = Rounds(self._client, request, self._secrets, partial(list_tools, self._client, self._config))
            with Progress(show, self._secrets) as progress:
                result = await rounds.play(call.attempt, answers, progress, mark)
            return outcome_of(result, self._secrets) if isinstance(result, CallToolResult) else result

        return await self._exchange(request, request.tool, send)

    async def _exchange(
        self, request: CallTool | Fetch, what: str, send: Callable[[], Awaitable[T]], open_call: OpenCall | None = None
    ) -> T | Failure | Unsent:
        server = f"The MCP server {self._name!r}"
        if not self.is_alive:
            return Unsent(failure(faults.UNAVAILABLE, f"{server} stopped before it got {what}.{self._stderr.tail()}"))
        self._in_hand += 1
        try:
            with Receipt() as receipt:
                async with asyncio.timeout(self.timeout) as deadline:
                    if open_call is not None:
                        open_call.deadline = deadline
                    return await send()
        except TimeoutError:
            self._doubted.set()
            message = f"{server} did not answer {what} within {self.timeout:g} s (read_timeout_seconds)."
            return timed_out(request, message + self._stderr.tail())
        except Exception as error:
            fault = faults.in_request(error, what, receipt, self._is_legacy)
            message = f"{server} {redact(fault.text, self._secrets)}"
            if fault.code in (UNKNOWN_OUTCOME, faults.UNAVAILABLE):
                self._doubted.set()
                message += self._stderr.tail()
            return Unsent(failure(fault.code, message)) if fault.is_stale else failure(fault.code, message)
        finally:
            self._in_hand -= 1
            self._end_if_spent()

    async def _open(self, stack: AsyncExitStack) -> None:
        try:
            async with asyncio.timeout(self._handshake if self.is_alive else 0) as self._deadline:
                transport = open_streams(self._config, self._folder, self._stderr, self._on_end)
                client = self._client = Client(
                    # Entered apart from the client, which would stop the process before it told of a failure.
                    nullcontext(await stack.enter_async_context(transport)),
                    # Servers of the SSE transport predate `server/discover`, and some end the session over it.
                    mode="legacy" if self._config.transport == "sse" else "auto",
                    list_roots_callback=self._list_roots if self._roots else None,
                    elicitation_callback=self._elicit,
                    elicitation_capabilities=ElicitationCapability(form=FormElicitationCapability()),
                    message_handler=self._on_message,
                    cache=None,
                    # A result that breaks its own output schema is still the result of a call that ran.
                    validate_tool_results=False,
                )
                await stack.enter_async_context(client)
                self.offered = await list_tools(client, self._config)
        finally:
            self._deadline = None
        self._is_legacy = client.protocol_version not in MODERN_PROTOCOL_VERSIONS
        tools = client.server_capabilities.tools
        if not self._is_legacy and tools is not None and tools.list_changed:
            stack.callback(asyncio.create_task(self._listen()).cancel)
        self._opened.set()

    async def _list_roots(self, context: object) -> ListRootsResult:
        return ListRootsResult(roots=self._roots)

    async def _elicit(self, context: object, params: ElicitRequestParams) -> ElicitResult | ErrorData:
        # While a prompt or resource is being read, the question may be about that.
        if not self._is_legacy or (self._fetching and not is_labelled()):
            return ErrorData(code=INVALID_REQUEST, message="Only a tool can ask a question, and not during a read.")
        return await relay(self._board, question_of(params, self._secrets))

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._doubted.set()

    async def _listen(self) -> None:
        """The current revision tells of changes only while it is asked to."""
        while True:
            with suppress(Exception):
                async with self._client.listen(tools_list_changed=True) as changes:
                    self._doubted.set()  # What changed before now is not replayed.
                    async for _ in changes:
                        self._doubted.set()
            await asyncio.sleep(RELISTEN_SECONDS)

    def _on_end(self) -> None:
        self._is_retired = True
        self._doubted.set()
        self._ended.set()

    def _end_if_spent(self) -> None:
        if self._is_retired and not self._in_hand:
            self._ended.set()

    def _fail(self, error: BaseException, receipt: Receipt) -> None:
        if not self._opened.is_set():
            reason = faults.in_handshake(error, receipt, self._handshake)
            self._problem = redact(reason, self._secrets) + self._stderr.tail()
        self._on_end()
        self._opened.set()
