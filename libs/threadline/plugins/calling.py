"""Calling a user's function from the worker's event loop, whether it is plain or async."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from functools import partial
from typing import Any

from threadline.errors import InvalidError
from threadline.threads import Threads, attempt
from threadline.tools.signature import underlying

THREADS: ContextVar[Threads | None] = ContextVar("threads")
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
            # In a task of its own, which can stay with a stuck thread while the place goes to another run.
            task = asyncio.create_task(threads.run(owner, partial(attempt, partial(function, *arguments))))
            try:
                value, error = await asyncio.shield(task)
            finally:
                task.cancel()
        if error is not None:
            raise error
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
    task.add_done_callback(lambda _: work.close())  # If it was cancelled before it began, Python would warn of it.
    try:
        await asyncio.wait((task,), timeout=seconds)
    finally:
        is_late = task.cancel()
    if is_late:
        raise TimeoutError
    return task.result()


async def holds(predicate: Callable[..., Any], *arguments: Any) -> bool:
    """A forgotten `return` must not pass for False."""
    if not isinstance(answer := await call(predicate, *arguments), bool):
        raise InvalidError(f"{name_of(predicate)} returned {type(answer).__name__}. It must return True or False.")
    return answer


async def text_from(writer: Callable[..., Any], *arguments: Any) -> str:
    """None is no text."""
    if not isinstance(text := await call(writer, *arguments), str | None):
        raise InvalidError(f"{name_of(writer)} returned {type(text).__name__}. It must return a string or None.")
    return text or ""


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))
