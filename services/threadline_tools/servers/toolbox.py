"""One MCP server, kept connected. A session that has ended is replaced after a pause, or at once if a request comes."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import msgspec
import structlog

from threadline.calls import Call
from threadline.config import Config
from threadline.core.steps import UNKNOWN_OUTCOME, CallTool, Fetch, Fetched, Reconcile, Result
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.tasks import Tasks
from threadline_tools.outcomes import Outcome, Unsent, cannot_tell, failure
from threadline_tools.servers.answers import Bookmark
from threadline_tools.servers.kept import KeptCalls
from threadline_tools.servers.open_calls import OpenCall
from threadline_tools.toolbox import Listing

if TYPE_CHECKING:
    from threadline_tools.servers.session import Session

log = structlog.get_logger()

HANDSHAKE_SECONDS = 30.0
"""How long a server has to start and list its tools."""

CLOSE_SECONDS = 10.0
"""Longer than the SDK takes to close a server's input, then terminate it, then kill it."""

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
"""Before an attempt to connect that no request is waiting for. The pause doubles while the server keeps failing."""

T = TypeVar("T")


class ServerToolbox:
    def __init__(
        self,
        name: str,
        config: Config,
        handshake: float,
        report: Callable[[Listing | Failure], None] = lambda state: None,
        show: Callable[[Call, str], Awaitable[None]] = lambda call, text: asyncio.sleep(0),
        kept: KeptCalls | None = None,
    ) -> None:
        """`report` is told each new list of tools, or the reason for having none. `show` is told a call's progress.

        With no `kept`, it can only list the tools.
        """
        self._name = name
        self._config = config
        self._handshake = handshake
        self._report = report
        self._show = show
        self._kept = kept
        self._reported: Listing | Failure | None = None
        self._session: Session | None = None
        self._connecting: asyncio.Task[Session | Failure] | None = None
        self._open: set[Session] = set()
        self._lives = Tasks(shared=True)
        self._upkeep = Tasks(shared=True)

    def start(self) -> None:
        self._upkeep.spawn(self._supervise())

    async def listing(self) -> Listing | Failure:
        session = await self._ready()
        return session if isinstance(session, Failure) else session.offered.listing

    async def call(self, call: Call, request: CallTool) -> Result | Failure:
        show, kept = partial(self._show, call), self._kept
        assert kept is not None
        if call.exchanges:
            mark = msgspec.convert(call.exchanges[-1].question.resume, Bookmark)
            if mark.kept is not None:
                outcome = await kept.resume(mark.kept, call)
            else:
                outcome = await self._send(lambda session: session.resume(call, request, show, mark))
            if outcome is not None:
                return outcome
            # A still later attempt at such a tool is one that a person has chosen to make.
            if not request.idempotent and call.attempt == mark.attempt + 1:
                lost = f"The MCP server {self._name!r} no longer had the call that asked the question."
                return failure(UNKNOWN_OUTCOME, f"{lost} A retry starts it again, with the same answers.")

        async def begin(session: "Session") -> Result | Failure | Unsent:
            begun = await session.call(call, request, show)
            return await kept.settle(call, begun) if isinstance(begun, OpenCall) else begun

        return await self._send(begin)

    async def fetch(self, request: Fetch) -> Fetched | Failure:
        return await self._send(lambda session: session.fetch(request))

    async def reconcile(self, call: Call, request: Reconcile) -> Outcome:
        return cannot_tell("An MCP server cannot be asked whether a call took effect.")

    async def close(self) -> None:
        await self._upkeep.cancel()
        for session in self._open:
            session.end()
        await self._lives.finish(CLOSE_SECONDS)

    async def _send(self, send: "Callable[[Session], Awaitable[T | Unsent]]") -> T | Failure:
        """A request that found its session gone had no effect, and gets one more."""
        for _ in range(2):
            session = await self._ready()
            if isinstance(session, Failure):
                return session
            if not isinstance(outcome := await send(session), Unsent):
                return outcome
            unsent = outcome
        return unsent.failure

    async def _supervise(self) -> None:
        clock, pause = asyncio.get_running_loop().time, FIRST_PAUSE
        while True:
            session = await self._ready()
            began = clock()
            if not isinstance(session, Failure):
                await session.doubted()
                if session.is_alive or clock() - began > LONGEST_PAUSE:
                    pause = FIRST_PAUSE
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_PAUSE)

    async def _ready(self) -> "Session | Failure":
        """Requests that come during an attempt to connect share it, and its failure."""
        if self._connecting is None or self._connecting.done():
            if self._session is not None and self._session.is_ready:
                return self._session
            self._connecting = self._upkeep.spawn(self._connect())
        return await asyncio.shield(self._connecting)

    async def _connect(self) -> "Session | Failure":
        try:
            if self._session is None or not await self._session.recover():
                self._session = await self._replace(self._session)
        except SetupError as error:
            problem = failure("server_unavailable", f"The MCP server {self._name!r} cannot be used. {error}")
            if self._announce(problem):
                log.warning("an MCP server cannot be used", server=self._name, reason=str(error))
            return problem
        offered = self._session.offered
        if self._announce(offered.listing):
            log.info("listed an MCP server's tools", server=self._name, tools=len(offered.listing.specs))
            for pattern in offered.idle_patterns:
                log.warning("an approval pattern matches no tool", server=self._name, pattern=pattern)
        return self._session

    def _announce(self, state: Listing | Failure) -> bool:
        """False if it is no news."""
        if is_news := state != self._reported:
            self._reported = state
            self._report(state)
        return is_news

    async def _replace(self, old: "Session | None") -> "Session":
        # The SDK takes over a second to import, for which the loop would answer no probe.
        await asyncio.to_thread(importlib.import_module, "threadline_tools.servers.session")
        from threadline_tools.servers.session import Session

        config = self._config.server(self._name)
        if config.url is None:
            # The old process may hold a lock or a port that the new one needs.
            await self._lives.finish(CLOSE_SECONDS + (old.timeout if old else 0))
        session = Session(self._name, config, self._config.folder, self._handshake)
        self._open.add(session)
        self._lives.spawn(session.run()).add_done_callback(lambda _: self._open.discard(session))
        await session.opened()
        return session
