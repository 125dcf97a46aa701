"""An event loop whose time passes only when it is told to, on a thread of its own."""

import asyncio
import selectors
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

LONGEST_GAP = 1.0
"""What `lull` gives at most, so that whoever moves the clock looks up at least this often."""


class _Selector(selectors.DefaultSelector):
    """The loop asks it to wait whenever nothing can run. No timer ever comes due by that waiting."""

    lull: asyncio.Future[float] | None = None

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if (events := self.wait(0)) or timeout == 0:
            return events
        if self.lull is None or self.lull.done():
            return self.wait(None)
        self.lull.set_result(min(timeout or LONGEST_GAP, LONGEST_GAP))
        return []

    def wait(self, seconds: float | None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(seconds)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self._watch = _Selector()
        self._now = 0.0
        self._threads_at_work = 0
        super().__init__(self._watch)
        self._own_files = len(self._watch.get_map())
        # A timer is due once it is before now plus this. After months, a nanosecond is lost in rounding.
        self._clock_resolution = 1e-6
        self.thread = threading.Thread(target=self.run_forever, name="threadline-test-app", daemon=True)

    def time(self) -> float:
        return self._now

    @property
    def awaits_thread(self) -> bool:
        return self._threads_at_work > 0

    @property
    def has_open_files(self) -> bool:
        """Whether any code listens to a real socket or pipe."""
        return len(self._watch.get_map()) > self._own_files

    async def lull(self) -> float:
        """Wait until nothing can run. Gives the seconds to the next timer."""
        self._watch.lull = self.create_future()
        return await self._watch.lull

    def skip(self, seconds: float) -> None:
        """A timer that is passed over fires late, and one that repeats fires once."""
        self._now += seconds

    def listen(self, seconds: float) -> bool:
        """Block for up to this much real time. Says whether a thread or a socket has something to tell."""
        return bool(self._watch.wait(seconds))

    @contextmanager
    def awaiting_thread(self) -> Iterator[None]:
        self._threads_at_work += 1
        try:
            yield
        finally:
            self._threads_at_work -= 1

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        future = super().run_in_executor(executor, func, *args)
        self._threads_at_work += 1
        future.add_done_callback(self._thread_ended)
        return future

    def _thread_ended(self, _: object) -> None:
        self._threads_at_work -= 1
