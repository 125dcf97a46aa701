"""A service as a group of tasks with a connection of their own, which can be cut off as SIGKILL would cut them."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

from threadline.bus.memory import Action, Link, MemoryBus
from threadline.bus.memory_server import MemoryServer
from threadline.presence import announce
from threadline.service import Service
from threadline.store import Store

_CURRENT: contextvars.ContextVar["Process | None"] = contextvars.ContextVar("process", default=None)


def adopt(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """A task factory, by which a task belongs to the process that made it."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    if process := _CURRENT.get():
        process.tasks[task] = None
        task.add_done_callback(process.tasks.pop)
    return task


class Process(Link):
    """It is its own link to the server. `fail` is told if the service raises."""

    def __init__(self, name: str, service: Service, server: MemoryServer, fail: Callable[[Exception], None]) -> None:
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self.is_ready = False
        self._is_dead = False
        self._bus: MemoryBus | None = None
        self._loop = asyncio.get_running_loop()
        self.origin = contextvars.copy_context()
        """The context in which it was started, and in which its successor is to be."""
        self._context = self.origin.copy()
        self._context.run(_CURRENT.set, self)
        self.life = self._context.run(self._loop.create_task, self._live(name, service, server, fail))

    def to_server(self, action: Action, *, lossy: bool = True) -> None:
        # What is not lossy only opens and closes subscriptions. A dead service needs it to get through its exit.
        if not (lossy and self._is_dead):
            self._loop.call_soon(action)

    def to_client(self, action: Action, *, lossy: bool = True) -> None:
        self._loop.call_soon(lambda: (lossy and self._is_dead) or action(), context=self._context.copy())

    def kill(self) -> None:
        """Its tasks unwind and its resources are closed, but nothing that it says from this instant is heard."""
        self._is_dead, self.is_ready = True, False
        self._cut_off()
        self.life.add_done_callback(lambda _: self._cut_off())

    def _cut_off(self) -> None:
        if self._bus is not None:
            self._loop.call_soon(self._bus.hang_up)
        for task in self.tasks:
            task.cancel()

    async def _live(self, name: str, service: Service, server: MemoryServer, fail: Callable[[Exception], None]) -> None:
        self._bus = await MemoryBus.connect(server, self)
        store = Store(self._bus)
        try:
            await store.declare()
            async with service(store) as serves:
                await announce(store, name, serves)
                self.is_ready = True
                await self._loop.create_future()
        except Exception as error:
            fail(error)
