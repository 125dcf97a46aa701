"""Whether a run could complete now."""

import asyncio
from collections.abc import Awaitable
from typing import Literal, TypeVar

from msgspec import Struct

from threadline.errors import StoreFullError, UnavailableError
from threadline.postgres.tables import Tables, end_of_log
from threadline.presence import PING_SECONDS, service_is_up
from threadline.store import Store
from threadline.tasks import Tasks

T = TypeVar("T")

ANSWER_SECONDS = 2.5
SPACING_SECONDS = 0.1
"""Between the starts of two checks. Anyone may ask for one, and each writes to NATS."""
SERVICES = ("agent", "llm", "tools", "memory", "projector")
NEEDED = ("nats", "agent", "llm", "tools")

State = Literal["up", "down", "halted", "full"]


class Readiness(Struct):
    """`missing` names what a run needs and lacks. `projector_lag` counts commits, and is null if it is not known."""

    ready: bool
    missing: list[str]
    checks: dict[str, State]
    projector_lag: int | None


class ReadinessChecks:
    """Callers share the next check to begin, so that no answer is older than its question."""

    def __init__(self, store: Store, tables: Tables) -> None:
        self._store = store
        self._tables = tables
        self._tasks = Tasks(shared=True)
        self._next: asyncio.Task[Readiness] | None = None
        self._due = 0.0

    async def next(self) -> Readiness:
        self._next = self._next or self._tasks.spawn(self._check_when_due())
        return await asyncio.shield(self._next)

    async def _check_when_due(self) -> Readiness:
        loop = asyncio.get_running_loop()
        await asyncio.sleep(self._due - loop.time())
        self._next, self._due = None, loop.time() + SPACING_SECONDS
        return await _check(self._store, self._tables)


async def _check(store: Store, tables: Tables) -> Readiness:
    end, is_full, progress, services = await asyncio.gather(
        if_known(_end_at_leader(store), PING_SECONDS),
        _is_full(store),
        if_known(tables.progress()),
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
    return Readiness(not missing, missing, checks, lag)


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
