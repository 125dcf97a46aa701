"""Letting a tenant's threads go ahead of another's backlog.

An agent's consumer lends messages in the order stored. While it fills every slot, the worker reads on in the inbox, and
drives some threads in spare slots before their messages are lent. Such a message is a lease like any other: it is not
acknowledged, and in its turn it is delivered.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from threadline.bus import Delivery, Stored
from threadline.core.events import Commit
from threadline.errors import UnavailableError
from threadline.presence import PING_SECONDS, answer_pings
from threadline.store import Store
from threadline.store.reading import BATCH
from threadline.store.subjects import route_of
from threadline.tasks import Tasks

SLOTS_PER_SPARE = 4
LOOK_SECONDS = 0.25
MAX_BATCHES_PER_LOOK = 32
MAX_TENANTS = 1024
MAX_THREADS_PER_TENANT = 256
"""That are remembered as waiting. The rest wait for their turn."""


class Unlent:
    """A message that was read, and not delivered. There is nothing to tell the consumer."""

    count = 1

    def __init__(self, message: Stored) -> None:
        self.message = message

    async def acknowledge(self) -> None: ...

    async def keep(self) -> None: ...

    async def give_back(self, delay: float) -> None: ...


async def is_out_of_turn(store: Store, head: Commit | None, agent: str, delivery: Delivery) -> bool:
    """Whether a claim that the rules allow must still not be made."""
    sequence = delivery.message.sequence
    if isinstance(delivery, Unlent):
        # Only a delivery shows that an owner has stopped, and only the agent's own cursor that a message is not
        # about to be acknowledged.
        return head is not None and (
            head.lease is not None or head.agent != agent or not await store.inbox.holds(sequence)
        )
    if head is None or head.lease != sequence:
        return False
    return await store.bus.request(store.subjects.ping_overtaker(sequence), b"", PING_SECONDS) is not None


class Lane:
    """Stands between one agent's consumer and the worker. Until the slots are full, it only counts."""

    def __init__(
        self,
        store: Store,
        agent: str,
        slots: int,
        handle: Callable[[Delivery], Coroutine[Any, Any, None]],
        threads_by_tenant: Callable[[], Counter[str]],
        tasks: Tasks,
    ) -> None:
        self._store = store
        self._pattern = store.subjects.agent_inbox(agent)
        self._handle = handle
        self._threads_by_tenant = threads_by_tenant
        self._tasks = tasks
        self._free = slots
        self._spare = max(1, slots // SLOTS_PER_SPARE)
        self._was_full = False
        self._lent = self._read = 0
        """The highest sequences that have been delivered here, and looked at."""
        self._waiting: dict[str, dict[str, Stored]] = {}
        self._looking: asyncio.Task[None] | None = None
        self._is_closed = False

    async def deliver(self, delivery: Delivery) -> None:
        self._lent = max(self._lent, delivery.message.sequence)
        self._free -= 1
        if self._free <= 0:
            self._was_full = True
            if self._looking is None and not self._is_closed:
                self._looking = self._tasks.spawn(self._look_ahead())
        try:
            await self._handle(delivery)
        finally:
            self._free += 1

    def close(self) -> None:
        self._is_closed = True
        if self._looking:
            self._looking.cancel()

    async def _look_ahead(self) -> None:
        try:
            while True:
                self._was_full = self._free <= 0
                await asyncio.sleep(LOOK_SECONDS)
                if not self._was_full:
                    return
                with suppress(UnavailableError):
                    await self._read_on()
                self._let_pass()
        finally:
            self._looking, self._waiting, self._read = None, {}, 0

    async def _read_on(self) -> None:
        for tenant, threads in list(self._waiting.items()):
            while threads and threads[oldest := next(iter(threads))].sequence <= self._lent:
                del threads[oldest]
            if not threads:
                del self._waiting[tenant]
        for _ in range(MAX_BATCHES_PER_LOOK):
            after = max(self._read, self._lent)
            if not (batch := await self._store.bus.read(self._store.subjects.INBOX, self._pattern, after, BATCH)):
                return
            self._read = batch[-1].sequence
            for stored in batch:
                self._note(stored)

    def _note(self, stored: Stored) -> None:
        route = route_of(stored.subject)
        if not route.is_misspelt and (route.address.tenant in self._waiting or len(self._waiting) < MAX_TENANTS):
            threads = self._waiting.setdefault(route.address.tenant, {})
            if len(threads) < MAX_THREADS_PER_TENANT:
                threads.setdefault(route.address.thread, stored._replace(data=b""))

    def _let_pass(self) -> None:
        """A tenant goes on only while it has fewer threads here than there are spare slots. So some are always left."""
        held = self._threads_by_tenant()
        while self._waiting and held[tenant := min(self._waiting, key=held.__getitem__)] < self._spare:
            threads = self._waiting.pop(tenant)
            stored = threads.pop(next(iter(threads)))
            if threads:
                self._waiting[tenant] = threads
            held[tenant] += 1
            self._spare -= 1
            self._tasks.spawn(self._overtake(stored))

    async def _overtake(self, stored: Stored) -> None:
        try:
            subject = self._store.subjects.ping_overtaker(stored.sequence)
            pings = await answer_pings(self._store, subject, b"")
            try:
                await self._handle(Unlent(stored))
            finally:
                await pings.unsubscribe()
        finally:
            self._spare += 1
