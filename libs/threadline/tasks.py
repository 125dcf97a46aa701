"""Background tasks that are never lost, and the one place that retries."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any, TypeVar

import structlog

from threadline.errors import UnavailableError

T = TypeVar("T")
log = structlog.get_logger()

FIRST_PAUSE = 0.05
LONGEST_PAUSE = 1.0


class Tasks:
    """Keeps tasks alive until they end, and logs one that fails.

    `shared` tasks serve more than whoever spawned them, so they do not inherit that one's tenant and trace.
    """

    def __init__(self, *, shared: bool = False) -> None:
        self._is_shared = shared
        self._running: dict[asyncio.Task[Any], None] = {}

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.get_running_loop().create_task(work, context=Context() if self._is_shared else None)
        self._running[task] = None
        task.add_done_callback(self._reap)
        return task

    def _reap(self, task: asyncio.Task[Any]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed", exc_info=error)

    async def finish(self, timeout: float) -> None:
        """Wait for the tasks, and for those that they spawn. Cancel what is left after `timeout`."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout
        while self._running and (left := deadline - loop.time()) > 0:
            await asyncio.wait(list(self._running), timeout=left)
        await self.cancel()

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(list(self._running), timeout=1)


async def in_thread(work: Callable[[], T]) -> T:
    """As `asyncio.to_thread`, whose threads the process would wait for as it ends."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def wait_from_thread(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    """Do `work` on another thread's loop."""
    future = asyncio.run_coroutine_threadsafe(work, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, the work must not go on unseen.


async def within(seconds: float, work: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.timeout`, for work that may swallow a cancellation, as nats-py does between tries to connect."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=FIRST_PAUSE)
    if task.cancelled():
        raise TimeoutError
    return task.result()


async def persist(attempt: Callable[[], Awaitable[T]], patience: float | None = None) -> T:
    """Repeat `attempt` while the store is unavailable, for `patience` seconds.

    With no `patience` it lasts as long as the outage. That is for callers who hold something that must not be lost,
    and whose number is bounded.
    """
    loop = asyncio.get_running_loop()
    began, pause = loop.time(), FIRST_PAUSE
    while True:
        try:
            return await attempt()
        except UnavailableError as error:
            if patience is not None and loop.time() - began + pause > patience:
                raise
            if pause == FIRST_PAUSE:
                log.warning("waiting for the store", reason=str(error))
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_PAUSE)
