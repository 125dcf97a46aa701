"""Whether the store has room for new runs."""

import asyncio
import math

from threadline.errors import StoreFullError
from threadline.store import Store

FRESH_SECONDS = 1.0
"""How long an answer is used. A run that slips in meanwhile is safe in the inbox, and waits there."""


class Room:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_left = True
        self._asked_at = -math.inf

    async def is_left(self) -> bool:
        """The log has to be asked, since the inbox goes on taking commands when only the log is full."""
        now = asyncio.get_running_loop().time()
        if now - self._asked_at > FRESH_SECONDS:
            self._asked_at = now  # First, so that a burst of runs asks once.
            self._is_left = await self._store.bus.has_room(self._store.subjects.LOG)
        return self._is_left

    async def require(self) -> None:
        if not await self.is_left():
            raise StoreFullError(
                f"The store is full (the stream {self._store.subjects.LOG} is at or near its limit). "
                "Raise that limit; nothing stored is lost."
            )
