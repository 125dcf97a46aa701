"""The load generator, which is the same for every system. The peers import this, so it needs no packages."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from benchmarks.task import Task

T = TypeVar("T")

Runner = Callable[[str], Awaitable[object]]
"""Carries out one run, from its prompt to its answer."""


async def drive(lanes: Sequence[Runner], seconds: float) -> list[float]:
    """Each lane starts a run when its last one ends, until the time is up. Gives how long each run took."""
    deadline = time.monotonic() + seconds
    durations: list[float] = []

    async def keep_busy(run: Runner) -> None:
        while (began := time.monotonic()) < deadline:
            task = Task()
            answer = await run(task.prompt)
            durations.append(time.monotonic() - began)
            task.check(answer)

    await asyncio.gather(*map(keep_busy, lanes))
    return durations


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[object]], at_once: int) -> None:
    remaining = iter(items)

    async def take_turns() -> None:
        for item in remaining:
            await act(item)

    await asyncio.gather(*(take_turns() for _ in range(at_once)))
