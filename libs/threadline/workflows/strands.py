"""A tiny scheduler for a workflow's coroutines. It knows no clock and no I/O, so the same news gives the same run.

A strand is the workflow's function, or one branch of a `gather`, a `race` or a `map`. Each numbers what it awaits from
1, below its own place: step `3.2.1` is the first of the second branch of the workflow's third.
"""

import asyncio
import sys
import types
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from threadline.failures import ProcessingError

_PAUSE = object()

MAX_REFUSALS = 100
"""Of steps that a dropped strand asks for. It is then left there, or a bare `except` in a loop would never end."""


def _refuse() -> NoReturn:
    raise ProcessingError(
        "A workflow can await only its ctx, since nothing else would be the same when it is run again. Use ctx.gather, "
        "ctx.race, ctx.map and ctx.sleep in place of asyncio's, and do I/O in ctx.step.",
        code="not_durable",
    )


class _NoLoop:
    """Stands in for the event loop while a workflow's code runs. `asyncio.timeout` would cancel the worker's task."""

    def __getattr__(self, name: str) -> NoReturn:
        _refuse()


@types.coroutine
def pause() -> Generator[object, None, None]:
    yield _PAUSE


class Strand:
    def __init__(self, work: Awaitable[Any], path: str, index: int = 0, parent: "Strand | None" = None) -> None:
        self.coroutine: Coroutine[Any, Any, Any] = work if isinstance(work, Coroutine) else _awaiting(work)
        self.path = path
        self.index = index
        self.parent = parent
        self.count = 0
        self.acts = 0
        """How many of its steps and its branches' began something that is not safe to repeat."""
        self.ended: deque[Strand] = deque()
        self.has_ended = False
        self.value: Any = None
        self.error: BaseException | None = None

    def next_id(self) -> str:
        self.count += 1
        return f"{self.path}{self.count}"

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value

    def note_act(self) -> None:
        strand: Strand | None = self
        while strand is not None:
            strand.acts, strand = strand.acts + 1, strand.parent


async def _awaiting(work: Awaitable[Any]) -> Any:
    return await work


class Scheduler:
    def __init__(self) -> None:
        self.ready: deque[Strand] = deque()
        self._current: Strand | None = None
        self._closing = 0
        self._refusals = 0

    @property
    def current(self) -> Strand:
        if self._closing or sys.exc_info()[0] is GeneratorExit:
            raise GeneratorExit  # From a `finally` in a strand that is being dropped, which may start nothing.
        if self._current is None:
            raise ProcessingError("A workflow's ctx cannot be used from inside a step or a task.", code="not_durable")
        return self._current

    async def enter(self) -> Strand:
        """The strand that asks for a step."""
        if self._closing or self._current is None:
            self._refusals += 1
            if self._refusals > MAX_REFUSALS:
                self._refusals = 0
                await pause()
        return self.current

    def run(self) -> None:
        """Until every strand has ended or waits."""
        loop = asyncio._get_running_loop()
        try:
            asyncio._set_running_loop(_NoLoop())  # type: ignore[arg-type]
            while self.ready:
                if not (strand := self.ready.popleft()).has_ended:
                    self._current = strand
                    self._resume(strand)
        finally:
            self._current = None
            asyncio._set_running_loop(loop)

    def _resume(self, strand: Strand) -> None:
        try:
            if strand.coroutine.send(None) is _PAUSE:
                return
            self.drop(strand)
            _refuse()
        except StopIteration as stop:
            strand.value = stop.value
        except BaseException as error:
            strand.error = error
        strand.has_ended = True
        if strand.parent is not None:
            strand.parent.ended.append(strand)
            self.ready.append(strand.parent)

    def drop(self, strand: Strand) -> None:
        strand.has_ended = True
        self._closing, self._refusals = self._closing + 1, 0
        try:
            with suppress(BaseException):
                strand.coroutine.close()
        finally:
            self._closing -= 1

    async def branch(
        self, works: Iterator[Awaitable[Any]], limit: int, is_last: Callable[[Strand], bool]
    ) -> list[Strand]:
        """Run `limit` of them at a time, until all have ended or one `is_last`. Gives them in the order they ended."""
        parent = await self.enter()
        place, numbered = parent.next_id(), enumerate(works)
        live: dict[Strand, None] = {}
        ended: list[Strand] = []
        try:
            while True:
                while len(live) < limit and (item := next(numbered, None)):
                    live[strand := Strand(item[1], f"{place}.{item[0] + 1}.", item[0], parent)] = None
                    self.ready.append(strand)
                if not live:
                    return ended
                while not parent.ended:
                    await pause()
                del live[strand := parent.ended.popleft()]
                ended.append(strand)
                if is_last(strand):
                    return ended
        finally:
            parent.ended.clear()
            for strand in live:
                self.drop(strand)
