"""Threads for users' sync functions: tools and hooks.

The standard pool will not do: it joins its threads at exit, and one that never returns keeps its place for ever. Here
a thread gives up its place when its call is given up, and a function that leaves too many behind is refused by name.
"""

import asyncio
import contextvars
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from queue import SimpleQueue
from typing import Any

import structlog

from threadline.errors import BusyError

log = structlog.get_logger()

MAX_THREADS = 64
"""Sync calls that run at once. As many again of one function may be stuck before it is refused."""

AWAITING = contextvars.ContextVar[Callable[[], AbstractContextManager[None]]]("awaiting", default=nullcontext)
"""Entered while a thread's result is waited for. The test kit's clock must not run ahead of one."""

_Ending = tuple[Any, BaseException | None]
_Queue = SimpleQueue[tuple[Callable[[], Any], asyncio.Future[_Ending]] | None]


class Threads:
    def __init__(self, size: int) -> None:
        self._size = size
        self._places = asyncio.Semaphore(size)
        self._idle: list[_Queue] = []
        self._stuck: Counter[object] = Counter()
        self._closed = False

    @asynccontextmanager
    async def place(self, owner: object, patience: float) -> AsyncIterator[None]:
        """The right to `run` once. Raises `BusyError` if none comes free in time."""
        try:
            async with asyncio.timeout(patience):
                await self._places.acquire()
        except TimeoutError:
            raise BusyError(f"all {self._size} threads were busy for {patience:g} s. Try again later.") from None
        try:
            if (stuck := self._stuck[owner]) >= self._size:
                log.error("refused a function whose earlier calls are stuck", function=repr(owner), stuck=stuck)
                raise BusyError(f"{stuck} earlier calls of it are stuck. Mend it, and restart its service.")
            yield
        finally:
            self._places.release()

    async def run(self, owner: object, function: Callable[[], Any]) -> Any:
        """A thread cannot be stopped, so this outlasts one cancellation and still gives the function's result."""
        loop = asyncio.get_running_loop()
        ending: asyncio.Future[_Ending] = loop.create_future()
        context = contextvars.copy_context()
        (self._idle.pop() if self._idle else self._start(loop)).put((lambda: context.run(function), ending))
        try:
            with AWAITING.get()():
                value, error = await asyncio.shield(ending)
        except asyncio.CancelledError:
            if task := asyncio.current_task():
                task.uncancel()
            value, error = await self._outlast(owner, ending)
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().put(None)

    async def _outlast(self, owner: object, ending: asyncio.Future[_Ending]) -> _Ending:
        if self._closed:
            raise asyncio.CancelledError
        self._stuck[owner] += 1
        try:
            return await asyncio.shield(ending)
        finally:
            self._stuck[owner] -= 1

    def _start(self, loop: asyncio.AbstractEventLoop) -> _Queue:
        queue: _Queue = SimpleQueue()
        threading.Thread(target=self._work, args=(loop, queue), name="user-code", daemon=True).start()
        return queue

    def _work(self, loop: asyncio.AbstractEventLoop, queue: _Queue) -> None:
        # The loop refuses callbacks once it is closed, and then nobody waits for this thread.
        with suppress(RuntimeError):
            while order := queue.get():
                loop.call_soon_threadsafe(self._finish, queue, order[1], attempt(order[0]))
                del order  # An idle thread should not keep its last arguments and result alive.

    def _finish(self, queue: _Queue, future: asyncio.Future[_Ending], ending: _Ending) -> None:
        future.set_result(ending)
        if self._closed or len(self._idle) >= self._size:
            queue.put(None)
        else:
            self._idle.append(queue)


def attempt(function: Callable[[], Any]) -> _Ending:
    try:
        return function(), None
    except BaseException as error:
        return None, error
