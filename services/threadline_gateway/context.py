"""What the routes of one gateway share."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import litestar

from threadline.client import Client
from threadline.tables import Tables
from threadline_gateway.metrics import Metrics

T = TypeVar("T")
Request: TypeAlias = litestar.Request[Any, Any, Any]


@dataclass(frozen=True)
class Context:
    client: Client
    tables: Tables
    metrics: Metrics = field(default_factory=Metrics)
    closing: asyncio.Event = field(default_factory=asyncio.Event)


def context_of(request: Request) -> Context:
    context: Context = request.app.state["context"]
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
