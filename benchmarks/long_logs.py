"""Stacks whose logs hold many runs, and a command that is timed beside one."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from benchmarks.load import for_each
from benchmarks.meters import peak_resident_mb
from benchmarks.rig import POLL_SECONDS, Rig, install_app, running_in, scratch_folder, unsynced
from benchmarks.task import Task, require
from threadline.core.events import Commit
from threadline.core.thread import Address
from threadline.core.values import digest, encode
from threadline.store import Store
from threadline.store.subjects import DEFAULT_TENANT

WRITERS = 200


class Timed(NamedTuple):
    output: str
    seconds: float
    peak_mb: float


async def holding(sizes: Sequence[int], without: Collection[str] = ()) -> AsyncGenerator[tuple[int, Rig]]:
    """For each size in turn, a stack with that many finished runs."""
    logged = 1
    with scratch_folder() as folder:
        async with running_in(folder, without) as rig:
            first = Address(DEFAULT_TENANT, (await rig.carry_out(Task())).thread)
            commits = [commit async for commit, _ in rig.store.log.read(first)]
        for runs in sizes:
            async with unsynced(rig.stack.data / "nats", rig.stack.nats_url) as store:
                await for_each(range(logged, runs), partial(_copy, store, commits), WRITERS)
            logged = runs
            async with running_in(folder, without) as rig:
                yield runs, rig


async def _copy(store: Store, commits: list[Commit], number: int) -> None:
    """Much quicker than carrying out the run again."""
    subject = store.subjects.log(Address(DEFAULT_TENANT, f"thread-{digest(number)[:20]}"))
    for commit in commits:
        await store.bus.append(subject, encode(structs.replace(commit, id=store.bus.unique())))


def _children(pid: int) -> list[int]:
    """Of its main thread. psutil would read every process's entry, on the cores that are being measured."""
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


async def timed(rig: Rig, *arguments: str) -> Timed:
    """The time is the whole `threadline` command's, from the start of Python. The memory adds its processes' peaks."""
    folder, pipe = rig.stack.directory, asyncio.subprocess.PIPE
    env, began, peaks = os.environ | install_app(folder, rig.model), time.monotonic(), dict[int, float]()
    command = [sys.executable, "-m", "threadline_cli", *arguments]
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=env, stdout=pipe, stderr=pipe)
    output = asyncio.create_task(process.communicate())
    try:
        while not output.done():
            with suppress(OSError, KeyError):  # It has just ended.
                for pid in (process.pid, *_children(process.pid)):
                    peaks[pid] = peak_resident_mb(pid)
            await asyncio.wait([output], timeout=5 * POLL_SECONDS)
    finally:
        if process.returncode is None:
            process.kill()
    out, err = output.result()
    require(process.returncode == 0, f"threadline {arguments[0]} failed: {out.decode()}{err.decode()}")
    return Timed(out.decode(), time.monotonic() - began, sum(peaks.values()))
