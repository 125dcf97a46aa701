"""Calling a user's function from the worker's event loop, whether it is plain or async."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from typing import Any

from threadline.threads import Threads
from threadline.tools.signature import underlying

THREADS: ContextVar[Threads] = ContextVar("threads")
"""The worker's. Without them, as in a user's own test of a plugin, a plain function runs where it is called."""

PLACE_SECONDS = 600.0


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """A plain function gets a thread, so that it can block or hang without holding up another run."""
    threads = THREADS.get(None)
    if threads is None or inspect.iscoroutinefunction(underlying(function)):
        value = function(*arguments)
    else:
        owner = getattr(underlying(function), "__code__", function)
        async with threads.place(owner, PLACE_SECONDS):
            value = await threads.run(owner, partial(function, *arguments))
    return await value if inspect.isawaitable(value) else value


async def within(seconds: float, work: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    """What the work gave or raised, so that no `SystemExit` stops the event loop.

    Raises `TimeoutError` on time, whatever the work does about being cancelled.
    """

    async def guarded() -> tuple[Any, BaseException | None]:
        try:
            return await work, None
        except BaseException as error:
            return None, error

    task = asyncio.create_task(guarded())
    try:
        await asyncio.wait((task,), timeout=seconds)
    finally:
        is_late = task.cancel()
    if is_late:
        raise TimeoutError
    return task.result()
