"""The commits of all of a tenant's threads, in the order stored, and then as they happen."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import suppress

import structlog

from threadline.bus import Packet
from threadline.core.events import Commit
from threadline.errors import DamagedError, ErasedError, NewerFormatError, UnavailableError
from threadline.store import Store
from threadline.store.log import decode_commit
from threadline.store.reading import scan
from threadline.store.subjects import address_of, journal_of

log = structlog.get_logger()

POLL_SECONDS = 2.0
"""The feed only says when to read the log, so a slow reader misses nothing. This covers word that is lost."""


class Tail:
    def __init__(self, store: Store, tenant: str, is_wanted: Callable[[str], bool] = lambda thread: True) -> None:
        self._store = store
        self._pattern = store.subjects.of_tenant("log", tenant)
        self._feed = store.subjects.tenant_feed(tenant)
        self._is_wanted = is_wanted
        self._sequence = 0

    async def skip_the_past(self) -> None:
        last = await self._store.bus.last(self._store.subjects.LOG, self._pattern)
        self._sequence = last.sequence if last else 0

    async def catch_up(self) -> AsyncIterator[tuple[str, Commit]]:
        """Each whole commit with its thread. One that cannot be read is logged, and hides no other thread's."""
        async for stored in scan(self._store.bus, self._store.subjects.LOG, self._pattern, self._sequence):
            if not journal_of(stored.subject) and self._is_wanted((address := address_of(stored.subject)).thread):
                try:
                    yield address.thread, await self._store.log.whole(address, decode_commit(stored.data))
                except ErasedError:
                    pass
                except (DamagedError, NewerFormatError) as error:
                    log.warning("passed over a commit", thread=address.thread, reason=str(error))
            self._sequence = stored.sequence

    async def follow(self) -> AsyncGenerator[tuple[str, Commit], None]:
        """It never ends. An outage only delays it."""
        news = asyncio.Event()

        async def hear(_: Packet) -> None:
            news.set()

        subscription = await self._store.bus.subscribe(self._feed, hear)
        try:
            while True:
                news.clear()
                with suppress(UnavailableError):
                    async for each in self.catch_up():
                        yield each
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), POLL_SECONDS)
        finally:
            await subscription.unsubscribe()
