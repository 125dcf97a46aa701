"""What a route is given for one request."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import litestar
from litestar.connection import ASGIConnection

from threadline.client import Client
from threadline.postgres.tables import Tables
from threadline_gateway.access import Access
from threadline_gateway.metrics import Metrics
from threadline_gateway.rates import Rates
from threadline_gateway.readiness import ReadinessChecks
from threadline_gateway.roles import STRANGER, Caller

T = TypeVar("T")
Request: TypeAlias = litestar.Request[Any, Any, Any]
Connection: TypeAlias = ASGIConnection[Any, Any, Any, Any]


@dataclass(eq=False)
class Context:
    client: Client
    """The caller's tenant's."""
    tables: Tables
    metrics: Metrics
    access: Access
    rates: Rates
    readiness: ReadinessChecks
    caller: Caller = STRANGER
    secret: str | None = field(default=None, repr=False)
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the gateway begins to close, or the caller's key stops being good."""

    def admit(self) -> None:
        """Count one more request against the tenant's rate limit, or raise."""
        self.rates.take(self.caller.tenant, time.monotonic())


def context_of(connection: Connection) -> Context:
    context: Context = connection.scope["state"]["context"]
    return context


async def while_wanted(request: Request, work: Coroutine[Any, Any, T]) -> T | None:
    """Do `work`, but give it up with None if the client leaves or the gateway begins to close."""
    working = asyncio.create_task(work)
    tasks = (working, asyncio.create_task(_departure(request)), asyncio.create_task(context_of(request).closing.wait()))
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    await asyncio.wait([working])
    return None if working.cancelled() else working.result()


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
