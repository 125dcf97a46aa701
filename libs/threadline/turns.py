"""A semaphore that serves tenants in turn, and each tenant's threads in turn."""

import asyncio
from collections import Counter, OrderedDict

_Line = OrderedDict[asyncio.Future[None], None]


class Turns:
    def __init__(self, slots: int) -> None:
        self._slots = self._free = slots
        self._lines: OrderedDict[str, OrderedDict[str, _Line]] = OrderedDict()
        self._waiting: Counter[str] = Counter()

    @property
    def wanted(self) -> int:
        """Slots that are taken or waited for."""
        return self._slots - self._free + sum(list(self._waiting.values()))

    def waiting(self, tenant: str) -> int:
        return self._waiting[tenant]

    async def take(self, tenant: str, thread: str) -> None:
        if self._free:
            self._free -= 1
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lines.setdefault(tenant, OrderedDict()).setdefault(thread, OrderedDict())[turn] = None
        self._waiting[tenant] += 1
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._leave(tenant, thread, turn)
            else:
                self.give_back()
            raise

    def give_back(self) -> None:
        while self._lines:
            tenant, threads = next(iter(self._lines.items()))
            thread, line = next(iter(threads.items()))
            self._lines.move_to_end(tenant)
            threads.move_to_end(thread)
            self._leave(tenant, thread, turn := next(iter(line)))
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1

    def _leave(self, tenant: str, thread: str, turn: asyncio.Future[None]) -> None:
        threads = self._lines.get(tenant)
        if threads is None or turn not in threads.get(thread, ()):
            return
        del threads[thread][turn]
        self._waiting[tenant] -= 1
        if not threads[thread]:
            del threads[thread]
        if not threads:
            del self._lines[tenant], self._waiting[tenant]
