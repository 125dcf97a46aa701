"""Replays many threads in several processes. This one reads the log, and each of the others loads the app."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path

from threadline.client import Client
from threadline.errors import ThreadlineError
from threadline.store.recent import Glimpse
from threadline_agent.replay import Stage, Verdict
from threadline_cli.connection import connection
from threadline_cli.replaying import records
from threadline_cli.replaying.judging import judge, staged

BATCH = 50
BATCHES_AHEAD = 3
"""For each process. With `BATCH`, it bounds what has been read and not yet replayed."""

Judged = tuple[str, Verdict]


async def judge_in_parallel(
    glimpses: AsyncIterator[Glimpse], folder: Path, recorded_hooks: bool, jobs: int
) -> AsyncGenerator[Judged]:
    """In the order of `glimpses`, so that the report does not depend on `jobs`."""
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), initializer=_follow_the_parent)
    loop, under_way = asyncio.get_running_loop(), deque[asyncio.Future[list[Judged]]]()
    try:
        async for batch in _batches(glimpses):
            under_way.append(loop.run_in_executor(pool, _judge_batch, folder, recorded_hooks, batch))
            if len(under_way) == jobs * BATCHES_AHEAD:
                for each in await under_way.popleft():
                    yield each
        while under_way:
            for each in await under_way.popleft():
                yield each
    except BrokenProcessPool:
        raise ThreadlineError("A process of the replay died. To see why, run it again with --jobs 1.") from None
    finally:
        for process in multiprocessing.active_children():
            process.kill()  # It has written nothing, and may be stuck in the app's code.
        await asyncio.gather(*under_way, return_exceptions=True)
        pool.shutdown()


async def _batches(glimpses: AsyncIterator[Glimpse]) -> AsyncIterator[list[Glimpse]]:
    batch = []
    async for glimpse in glimpses:
        batch.append(glimpse)
        if len(batch) == BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def _follow_the_parent() -> None:
    """Ctrl-C is for the parent to act on, and no process outlives it."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _judge_batch(folder: Path, recorded_hooks: bool, batch: list[Glimpse]) -> list[Judged]:
    runner, client, stage = _equipment(folder, recorded_hooks)

    async def judged() -> list[Judged]:
        trees = [await records.tree_of(client, each) for each in batch]
        return [(thread, await judge(stage, tree)) for thread, tree in filter(None, trees)]

    return runner.run(judged())


@cache
def _equipment(folder: Path, recorded_hooks: bool) -> tuple[asyncio.Runner, Client, Stage]:
    """Made for the first batch, so that a mistake in the app reaches the parent as that batch's error."""

    async def opened() -> tuple[Client, Stage]:
        client = await AsyncExitStack().enter_async_context(connection(folder))  # It ends with the process.
        _, stage = await staged(folder, await records.runtime_agents(client), recorded_hooks)
        return client, stage

    runner = asyncio.Runner()
    return runner, *runner.run(opened())
