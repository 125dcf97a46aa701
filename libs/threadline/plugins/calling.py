"""Calling a user's function from the worker's event loop, whether it is plain or async."""

import inspect
from collections.abc import Callable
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
