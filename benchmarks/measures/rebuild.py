"""`threadline rebuild` beside a stack that serves, on a small log and on a large one."""

import asyncio
import os
import sys
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import structs

from benchmarks.load import for_each
from benchmarks.meters import peak_resident_mb
from benchmarks.model import ROOT
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import POLL_SECONDS, Rig, running_in, scalar, scratch_folder, unsynced
from benchmarks.task import Task, require
from threadline.core.events import Commit
from threadline.core.thread import Address
from threadline.core.values import digest, encode
from threadline.store import Store
from threadline.store.subjects import DEFAULT_TENANT

WRITERS = 200


class Sample(NamedTuple):
    events: int
    seconds: float
    peak_mb: float


async def measure(plan: Plan, report: Report) -> None:
    peaks, logged = [], 1
    with scratch_folder() as folder:
        async with running_in(folder) as rig:
            first = Address(DEFAULT_TENANT, (await rig.carry_out(Task())).thread)
            commits = [commit async for commit, _ in rig.store.log.read(first)]
        for runs in plan.rebuilt_runs:
            async with unsynced(rig.stack.data / "nats", rig.stack.nats_url) as store:
                await for_each(range(logged, runs), partial(_copy, store, commits), WRITERS)
            logged = runs
            async with running_in(folder) as rig:
                samples = await _sample(rig, runs, plan.repeats)
            rates = [each.events / each.seconds for each in samples]
            target = Target("at least", 10_000) if runs == plan.rebuilt_runs[-1] else None
            report.add(f"Rebuilding {runs:,} runs", "events/s", rates, target)
            peaks.append([each.peak_mb for each in samples])
            report.add(f"Rebuilding {runs:,} runs: peak memory", "MB", peaks[-1])
    few, many = plan.rebuilt_runs
    growth = [large / small for small, large in zip(*peaks, strict=True)]
    report.add(f"Rebuilding: peak memory, {many:,} runs over {few:,}", "x", growth, Target("at most", 1.1))


async def _copy(store: Store, commits: list[Commit], number: int) -> None:
    """Much quicker than carrying out the run again."""
    subject = store.subjects.log(Address(DEFAULT_TENANT, f"thread-{digest(number)[:20]}"))
    for commit in commits:
        await store.bus.append(subject, encode(structs.replace(commit, id=store.bus.unique())))


async def _sample(rig: Rig, runs: int, repeats: int) -> list[Sample]:
    samples = []
    async with await rig.database() as database:
        await rig.projected(database)
        events = await scalar(database, "select sum(last_event)::bigint from threads")
        for _ in range(repeats):
            await database.execute("truncate run_records cascade")
            samples.append(sample := await _rebuild(rig))
            rebuilt = await scalar(database, "select count(*) from run_records where state = 'completed'")
            require(rebuilt == runs, f"The log has {runs} runs, and the rebuilt tables have {rebuilt}.")
            require(sample.events == events, f"The log has {events} events, and the rebuild counted {sample.events}.")
    return samples


async def _rebuild(rig: Rig) -> Sample:
    """The time is the whole command's, from the start of Python."""
    began, peak = time.monotonic(), 0.0
    command = [sys.executable, "-m", "threadline_cli", "rebuild", "--json"]
    pipe = asyncio.subprocess.PIPE
    env = {"THREADLINE_NATS_URL": rig.stack.nats_url, "THREADLINE_DATABASE_URL": rig.stack.database_url}
    process = await asyncio.create_subprocess_exec(
        *command, str(rig.stack.directory), env=os.environ | env | {"PYTHONPATH": str(ROOT)}, stdout=pipe, stderr=pipe
    )
    output = asyncio.create_task(process.communicate())
    try:
        while not output.done():
            with suppress(OSError, KeyError):  # It has just ended.
                peak = peak_resident_mb(process.pid)
            await asyncio.wait([output], timeout=2 * POLL_SECONDS)
    finally:
        if process.returncode is None:
            process.kill()
    out, err = output.result()
    require(process.returncode == 0, f"threadline rebuild failed: {err.decode()}")
    return Sample(msgspec.json.decode(out)["rebuilt"][0]["events"], time.monotonic() - began, peak)
