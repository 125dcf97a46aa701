"""Many inputs, a bounded number at a time."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Iterable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec

from threadline.core.values import check_name, digest
from threadline.errors import InvalidError, TooLargeError
from threadline.tasks import Tasks

A = TypeVar("A")
B = TypeVar("B")

DEFAULT_CONCURRENCY = 16
MAX_CONCURRENCY = 1000
MAX_NAMED_INPUTS = 1_000_000
"""A named batch remembers a digest of each different input."""
LEAD = 4
"""Inputs are read at most this many times `concurrency` ahead of the result that the caller has last taken."""

Inputs = Iterable[Any] | AsyncIterable[Any]


async def with_ids(agent: str, batch: str | None, inputs: Inputs) -> AsyncGenerator[tuple[str | None, Any], None]:
    """A run's id comes from what its input is, not where, so that inputs may be added, removed or moved."""
    if isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable | AsyncIterable):
        raise InvalidError(f"A batch takes a list or another iterable of inputs, not {type(inputs).__name__}.")
    if batch is not None:
        check_name("batch's id", batch)
    seen: Counter[str] = Counter()
    async for input in inputs if isinstance(inputs, AsyncIterable) else _as_async(inputs):
        if batch is None:
            yield None, input
            continue
        seen[key := _key(agent, batch, input)] += 1
        if len(seen) > MAX_NAMED_INPUTS:
            raise TooLargeError(f"A batch with an id may have {MAX_NAMED_INPUTS} different inputs. Split it.")
        yield f"batch-{key}-{seen[key]}", input


def _key(agent: str, batch: str, input: Any) -> str:
    """The same in any process, whatever the order of keys, or of a set."""
    try:
        return digest([agent, batch, msgspec.to_builtins(input, order="sorted", str_keys=True)])
    except (TypeError, UnicodeError, RecursionError) as error:
        raise InvalidError(f"An input of the batch cannot be written as JSON: {error}.") from None


async def _as_async(inputs: Iterable[A]) -> AsyncGenerator[A, None]:
    for input in inputs:
        yield input


async def in_order(
    work: Callable[[A], Coroutine[Any, Any, B]], items: AsyncGenerator[A, None], concurrency: int
) -> AsyncGenerator[B, None]:
    """An error, of the work or of the items, starts nothing more and is raised after the results before it."""
    if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InvalidError(f"The concurrency must be a whole number from 1 to {MAX_CONCURRENCY}.")
    slots, lead, tasks = asyncio.Semaphore(concurrency), asyncio.Semaphore(LEAD * concurrency), Tasks()
    begun: asyncio.Queue[asyncio.Task[B | Exception] | Exception | None] = asyncio.Queue()
    has_failed = False

    async def one(item: A) -> B | Exception:
        nonlocal has_failed
        try:
            return await work(item)
        except Exception as error:
            has_failed = True
            return error
        finally:
            slots.release()

    async def feed() -> None:
        """A task of its own, so that results are given while a live stream has nothing to say."""
        try:
            async with aclosing(items):
                while await lead.acquire() and await slots.acquire() and not has_failed:
                    begun.put_nowait(tasks.spawn(one(await anext(items))))
        except Exception as error:
            begun.put_nowait(None if isinstance(error, StopAsyncIteration) else error)

    tasks.spawn(feed())
    try:
        while (task := await begun.get()) is not None:
            result = task if isinstance(task, Exception) else await task
            if isinstance(result, Exception):
                raise result
            yield result
            lead.release()
    finally:
        await tasks.cancel()
