"""The bus, the services on it, and the passing of time. All of it runs on the virtual loop."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from threadline.bus.memory import MemoryBus
from threadline.bus.memory_server import MemoryServer, matches
from threadline.core.events import Event
from threadline.errors import ThreadlineError
from threadline.service import Service
from threadline.store import Store
from threadline.store.log import decode_commit
from threadline.store.subjects import DEFAULT_NAMESPACE, Subjects, journal_of
from threadline.threads import AWAITING
from threadline_testing.clock import VirtualLoop
from threadline_testing.processes import Process, adopt

__tracebackhide__ = True

T = TypeVar("T")

PATIENCE_SECONDS = 3600.0
"""How much virtual time one call of the test's may take."""

SETTLE_SECONDS = 1.0
"""How much real time a call that has its answer gives to a thread or a socket that is still at work."""

CLOSE_SECONDS = 30.0

_SUBJECTS = Subjects(DEFAULT_NAMESPACE)


class _Server(MemoryServer):
    """`committed` is told of a thread's events once they are stored, and before their writer knows."""

    def __init__(self, epoch: float, committed: Callable[[tuple[Event, ...]], None]) -> None:
        super().__init__(epoch)
        self._committed = committed

    def append(self, subject: str, data: bytes, expect: int | None = None) -> int:
        sequence = super().append(subject, data, expect)
        if matches(_SUBJECTS.every_log, subject) and not journal_of(subject):
            with suppress(ThreadlineError):  # A tombstone is no commit.
                self._committed(decode_commit(data).events)
        return sequence

    @property
    def next_timer(self) -> float:
        return min((timer.when() for timer in self._schedules.values()), default=math.inf)


class World:
    server: _Server
    store: Store

    def __init__(self) -> None:
        self.loop = VirtualLoop()
        self.loop.set_task_factory(adopt)
        self._services: Mapping[str, Service] = {}
        self._processes: dict[str, Process] = {}
        self._problems: list[BaseException] = []
        self._turn = asyncio.Lock()

    def fail(self, problem: BaseException) -> None:
        """Have the test's present call raise this."""
        self._problems.append(problem)

    async def start(
        self, services: Mapping[str, Service], epoch: float, committed: Callable[[tuple[Event, ...]], None]
    ) -> None:
        AWAITING.set(self.loop.awaiting_thread)
        self.server, self._services = _Server(epoch, committed), services
        self.store = Store(await MemoryBus.connect(self.server))
        await self.store.declare()
        for name in services:
            self._launch(name)
        await self.come_up()

    async def come_up(self) -> None:
        await self._pass(PATIENCE_SECONDS, lambda: self._is_up)
        self._raise_problem()

    def kill(self, name: str) -> None:
        """Another takes its place, once it has closed its resources."""
        if (process := self._processes[name]).is_ready:
            process.kill()
            process.life.add_done_callback(lambda _: self._launch(name), context=process.origin)

    async def finish(self, work: Awaitable[T]) -> T:
        """Let time pass until the work is done, and then let all end that needs no time."""
        async with self._turn:
            task = asyncio.ensure_future(work)
            try:
                await self._pass(PATIENCE_SECONDS, task.done)
                await self._settle()
                self._raise_problem()
                if not task.done():
                    raise AssertionError(
                        f"The call has not returned after {PATIENCE_SECONDS:g} s on the virtual clock. If the run "
                        "sleeps or waits for a signal, start it with wait=0, and then use `advance` or `signal`."
                    )
                return task.result()
            finally:
                task.cancel()

    async def advance(self, seconds: float) -> None:
        async with self._turn:
            await self._pass(seconds, lambda: False, may_leap=True)
            await self._settle()
            self._raise_problem()

    async def close(self) -> None:
        self._services = {}
        for process in self._processes.values():
            process.kill()
        lives, problems, self._problems = [each.life for each in self._processes.values()], self._problems, []
        await self._pass(CLOSE_SECONDS, lambda: all(life.done() for life in lives))
        # A sync tool's task outlasts one cancellation.
        for _ in range(3):
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await self.loop.lull()
        await self.loop.shutdown_asyncgens()
        self._problems[:0] = problems
        self._raise_problem()

    def _launch(self, name: str) -> None:
        if name in self._services:
            self._processes[name] = Process(name, self._services[name], self.server, self.fail)

    def _raise_problem(self) -> None:
        problems, self._problems = self._problems, []
        if problems:
            raise problems[0]

    @property
    def _is_up(self) -> bool:
        return all(process.is_ready for process in self._processes.values())

    @property
    def _is_at_rest(self) -> bool:
        """A thread that can move has a message in the inbox: its lease."""
        return self._is_up and not self.server.stream(_SUBJECTS.INBOX).messages

    @property
    def _awaits_real_work(self) -> bool:
        return self.loop.awaits_thread or (self.loop.has_open_files and not self._is_at_rest)

    async def _pass(self, seconds: float, is_done: Callable[[], bool], *, may_leap: bool = False) -> None:
        """Go from timer to timer. Real work is given real time, or its timeout would come at once."""
        loop = self.loop
        end = loop.time() + seconds
        while True:
            gap, left = await loop.lull(), end - loop.time()
            if is_done() or self._problems or left <= 0:
                return
            if self._awaits_real_work:
                if loop.listen(min(gap, left)):
                    continue
            elif may_leap and self._is_at_rest:
                # Only the services' polls lie between here and the next stored timer, and they would find nothing.
                gap = max(gap, self.server.next_timer - loop.time())
            loop.skip(min(gap, left))

    async def _settle(self) -> None:
        deadline = time.monotonic() + SETTLE_SECONDS
        await self.loop.lull()
        while self._awaits_real_work and (left := deadline - time.monotonic()) > 0:
            self.loop.listen(left)
            await self.loop.lull()
