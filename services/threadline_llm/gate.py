"""Holds a provider's calls to its limits, across replicas, by compare-and-set on one ledger.

One task writes for all of a replica's calls. So a burst costs one write, and only replicas race with each other.
"""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from threadline.bus import Packet, Subscription
from threadline.bus.base import WrongSequenceError
from threadline.core.values import encode
from threadline.errors import UnavailableError
from threadline.store import Store
from threadline.tasks import Tasks, persist
from threadline_llm.ledger import Ledger, Limits

LOOKS_PER_LEASE = 10
"""Leases and the rate's window run out with no message to say so, and a message may be lost."""

RACE_PAUSE = 0.01
CLOSE_SECONDS = 1.0


class NoTurnError(Exception):
    """A call waited as long as it may."""


class Gate:
    def __init__(self, store: Store, provider: str, limits: Limits) -> None:
        self._store = store
        self._provider = provider
        self._limits = limits
        self._replica = store.bus.unique()
        self._running: set[asyncio.Future[None]] = set()
        self._waiting: dict[asyncio.Future[None], float] = {}
        """When each arrived, in order. The executor's slots bound them."""
        self._changed = asyncio.Event()
        self._seen = 0
        self._subscription: Subscription | None = None
        self._tasks = Tasks(shared=True)

    @asynccontextmanager
    async def turn(self, patience: float) -> AsyncIterator[None]:
        """The right to make one request. Raises `NoTurnError` after `patience` seconds."""
        if not self._tasks:
            self._tasks.spawn(self._keep_ledger())
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = self._store.bus.now()
        self._changed.set()
        try:
            await asyncio.wait([turn], timeout=patience)
            if not turn.done():
                raise NoTurnError
            yield
        finally:
            self._waiting.pop(turn, None)
            self._running.discard(turn)
            self._changed.set()

    async def close(self) -> None:
        """Give back this replica's places. If the bus is away, their lease does it."""
        await self._tasks.cancel()
        if self._subscription:
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await self._settle()
                    await self._subscription.unsubscribe()

    async def _keep_ledger(self) -> None:
        subject = self._store.subjects.limit_changed(self._provider)
        self._subscription = self._subscription or await self._store.bus.subscribe(subject, self._on_change)
        while True:
            self._changed.clear()
            await persist(self._settle)
            is_busy = self._running or self._waiting
            with suppress(TimeoutError):
                async with asyncio.timeout(self._limits.lease / LOOKS_PER_LEASE if is_busy else None):
                    await self._changed.wait()

    async def _on_change(self, packet: Packet) -> None:
        if self._waiting and packet.sequence != self._seen:
            self._changed.set()

    async def _settle(self) -> None:
        """A race is lost only to a replica that won it, and the calls that wait meanwhile have their own bound."""
        while True:
            with suppress(WrongSequenceError):
                return await self._try_to_settle()
            await asyncio.sleep(random.uniform(0, RACE_PAUSE))

    async def _try_to_settle(self) -> None:
        bus, subject = self._store.bus, self._store.subjects.limit(self._provider)
        stored = await bus.last(self._store.subjects.LIMITS, subject)
        self._seen, before = (stored.sequence, _read(stored.data)) if stored else (0, Ledger())
        arrivals = list(self._waiting.values())
        after, admitted = self._limits.settle(before, self._replica, len(self._running), arrivals, bus.now())
        if admitted or after != before:
            self._seen = await bus.append(subject, encode(after), expect=self._seen)
        # A call that left during the write passes its turn to the next, and has already asked for another write.
        for turn in list(self._waiting)[:admitted]:
            del self._waiting[turn]
            self._running.add(turn)
            turn.set_result(None)


def _read(data: bytes) -> Ledger:
    """One that cannot be read is begun again, since every live replica soon writes its share back."""
    try:
        return msgspec.json.decode(data, type=Ledger)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return Ledger()
