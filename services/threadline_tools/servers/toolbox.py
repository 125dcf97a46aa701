"""One MCP server, kept connected: a session that has ended is replaced on the next call."""

import asyncio
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog

from threadline.calls import Call
from threadline.config import Config
from threadline.core.steps import CallTool, Reconcile
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.tasks import Tasks
from threadline_tools.outcomes import Outcome, cannot_tell, failure
from threadline_tools.toolbox import Listing

if TYPE_CHECKING:
    from threadline_tools.servers.session import Session

log = structlog.get_logger()

HANDSHAKE_SECONDS = 30.0
"""How long a server has to start and list its tools."""

CLOSE_SECONDS = 10.0
"""Longer than the SDK takes to close a server's input, then terminate it, then kill it."""


class ServerToolbox:
    def __init__(
        self, name: str, config: Config, handshake: float, report: Callable[[Listing | Failure], None] = lambda _: None
    ) -> None:
        """`report` is told each new list of tools, and each failure to connect."""
        self._name = name
        self._config = config
        self._report = report
        self._handshake = handshake
        self._session: Session | None = None
        self._connecting: asyncio.Task[Session | Failure] | None = None
        self._sessions = Tasks()

    def start(self) -> "asyncio.Task[Session | Failure]":
        """Begin to connect. Calls that come meanwhile share the attempt, and its failure."""
        if self._connecting is None or self._connecting.done():
            self._connecting = asyncio.create_task(self._connect())
        return self._connecting

    async def listing(self) -> Listing | Failure:
        session = await self._ready()
        return session if isinstance(session, Failure) else session.offered.listing

    async def call(self, call: Call, request: CallTool) -> Outcome:
        session = await self._ready()
        return session if isinstance(session, Failure) else await session.call(request)

    async def reconcile(self, call: Call, request: Reconcile) -> Outcome:
        return cannot_tell("An MCP server cannot be asked whether a call took effect.")

    async def close(self) -> None:
        if self._connecting is not None:
            self._connecting.cancel()
        if self._session is not None:
            self._session.end()
        await self._sessions.finish(CLOSE_SECONDS)

    async def _ready(self) -> "Session | Failure":
        if self._session is not None and self._session.is_ready:
            return self._session
        return await asyncio.shield(self.start())

    async def _connect(self) -> "Session | Failure":
        if self._session is not None and await self._session.recover():
            return self._session
        # The SDK takes over a second to import, for which the loop would answer no probe.
        await asyncio.to_thread(importlib.import_module, "threadline_tools.servers.session")
        from threadline_tools.servers.session import Session

        # The old process may hold a lock or a port that the new one needs.
        await self._sessions.finish(CLOSE_SECONDS)
        try:
            self._session = Session(self._name, self._config.server(self._name), self._config.folder, self._handshake)
            self._sessions.spawn(self._session.run())
            await self._session.opened()
        except SetupError as error:
            log.warning("an MCP server did not start", server=self._name, reason=str(error))
            problem = failure("server_unavailable", f"The MCP server {self._name!r} did not start. {error}")
            self._report(problem)
            return problem
        self._report(self._session.offered.listing)
        log.info("connected to an MCP server", server=self._name, tools=len(self._session.offered.listing.specs))
        return self._session
