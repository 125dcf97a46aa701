"""What an operator's machinery asks: is it alive, is it ready, and what has it counted."""

import asyncio
from collections.abc import Awaitable
from typing import Literal, TypeVar

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline.errors import StoreFullError, UnavailableError
from threadline.postgres.tables import end_of_log
from threadline.presence import PING_SECONDS, service_is_up
from threadline.store import Store
from threadline_gateway.context import Request, context_of
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import OPEN, needs

T = TypeVar("T")

ANSWER_SECONDS = 2.5
SERVICES = ("agent", "llm", "tools", "memory", "projector")
NEEDED = ("nats", "agent", "llm", "tools")

State = Literal["up", "down", "halted", "full"]


class Health(Struct):
    alive: bool


class Readiness(Struct):
    """`missing` names what a run needs and lacks. `projector_lag` counts commits, and is null if it is not known."""

    ready: bool
    missing: list[str]
    checks: dict[str, State]
    projector_lag: int | None


@get("/healthz", opt=OPEN)
async def get_health() -> ASGIResponse:
    return json_reply(Health(alive=True))


@get("/readyz", opt=OPEN)
async def get_readiness(request: Request) -> ASGIResponse:
    context = context_of(request)
    store = context.client.store
    end, is_full, progress, services = await asyncio.gather(
        if_known(_end_at_leader(store), PING_SECONDS),
        _is_full(store),
        if_known(context.tables.progress()),
        asyncio.gather(*(service_is_up(store, name) for name in SERVICES)),
    )
    is_up = {"nats": end is not None, **dict(zip(SERVICES, services, strict=True)), "postgres": progress is not None}
    checks: dict[str, State] = {name: "up" if up else "down" for name, up in is_up.items()}
    lag = None
    if progress is not None and progress.halted:
        checks["projector"] = "halted"
    elif progress is not None and end is not None:
        lag = max(0, end - progress.sequence)
    missing = [name for name in NEEDED if not is_up[name]]
    if is_full:
        checks["nats"] = "full"
        missing.append("room")
    return json_reply(Readiness(not missing, missing, checks, lag), 503 if missing else 200)


@get("/metrics", opt=needs("admin"))
async def get_metrics(request: Request) -> ASGIResponse:
    context_of(request).caller.require_operator()
    text = await context_of(request).metrics.text()
    return ASGIResponse(body=text, media_type="text/plain; version=0.0.4")


ROUTES = (get_health, get_readiness, get_metrics)


async def if_known(asking: Awaitable[T], seconds: float = ANSWER_SECONDS) -> T | None:
    try:
        async with asyncio.timeout(seconds):
            return await asking
    except (UnavailableError, TimeoutError):
        return None


async def _end_at_leader(store: Store) -> int:
    await store.bus.confirm_leader(store.subjects.LOG)
    return await end_of_log(store)


async def _is_full(store: Store) -> bool:
    try:
        async with asyncio.timeout(PING_SECONDS):
            # The server tells nobody its own limit, so only a write can show that. Each replaces the last.
            await store.bus.append(store.subjects.trial_write, b"")
            return not await store.bus.has_room(store.subjects.LOG)
    except (UnavailableError, TimeoutError) as error:
        return isinstance(error, StoreFullError)
