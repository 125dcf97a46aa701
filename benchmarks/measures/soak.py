"""Every kind of work at a steady rate for a long time, to see that no service's memory grows."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

import aiohttp
import msgspec
import psutil

from benchmarks.measures.fan_out import fan_out
from benchmarks.meters import resident_mb
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, ask_jetstream, running, scalar
from benchmarks.task import Task, WrongResultError, require
from threadline_cli.stack.environment import SERVICES

JOBS_PER_SECOND = 16
SAMPLES = 240
CHILDREN = 3
USERS = 50
WATCHED = (*SERVICES, "nats")

Job = Callable[[], Awaitable[object]]


async def measure(plan: Plan, report: Report) -> None:
    async with running() as rig, aiohttp.ClientSession(rig.stack.gateway_url, raise_for_status=True) as session:
        jobs: list[Job] = [
            lambda: rig.carry_out(Task()),
            lambda: rig.carry_out(Task(calls=1), "ticketed"),
            lambda: fan_out(rig, CHILDREN),
            partial(_approve, rig),
            partial(_cancel, rig),
            partial(_stream, session),
            partial(_remember, rig),
        ]
        working = asyncio.create_task(_keep_working(jobs, plan))
        samples = []
        while not working.done():
            samples.append({name: _size(*rig.stack.pids(name)) for name in WATCHED})
            await asyncio.wait([working], timeout=plan.soak_seconds / SAMPLES)
        await working
        async with await rig.database() as database:
            await rig.projected(database)
            runs = await scalar(database, "select count(*) from run_records")
        left = (await ask_jetstream(rig.store, f"STREAM.INFO.{rig.store.subjects.INBOX}"))["state"]["messages"]

    about, quarter = f"Soak of {plan.soak_seconds / 60:.3g} minutes", max(1, len(samples) // 4)
    report.add(f"{about}: runs", "", [runs])
    report.add(f"{about}: messages left in the inbox", "", [left], Target("at most", 0))
    for name in WATCHED:
        # The first quarter fills the caches.
        early, late = ([each[name] for each in part] for part in (samples[quarter : 2 * quarter], samples[-quarter:]))
        (then, files_then), (now, files_now) = (map(median, zip(*part, strict=True)) for part in (early, late))
        flat = Target("at most", 1.05) if name in SERVICES else None
        report.add(f"{about}: memory of {name}, last quarter over second", "x", [now / then], flat)
        report.add(f"{about}: memory of {name}, last quarter", "MB", [now])
        require(files_now - files_then <= plan.in_flight, f"{name} went from {files_then} open files to {files_now}.")


def _size(pid: int) -> tuple[float, int]:
    return resident_mb(pid), psutil.Process(pid).num_fds()


async def _keep_working(jobs: list[Job], plan: Plan) -> None:
    """The jobs in turn. They fall behind the pace rather than pile up."""
    began, turns = time.monotonic(), enumerate(itertools.cycle(jobs))

    async def lane() -> None:
        for turn, job in turns:
            await asyncio.sleep(began + turn / JOBS_PER_SECOND - time.monotonic())
            if time.monotonic() - began > plan.soak_seconds and turn >= len(jobs):
                return
            await job()

    await asyncio.gather(*(lane() for _ in range(min(plan.in_flight, JOBS_PER_SECOND))))


async def _approve(rig: Rig) -> None:
    task = Task(calls=1)
    (item,) = (await rig.client.run("approved", task.prompt)).waiting
    run = await rig.client.answer(item.thread, item.id, approve=True, wait=None)
    task.check(run.error or run.output)


async def _cancel(rig: Rig) -> None:
    run = await rig.client.run("idempotent", Task(delay=1).prompt, wait=0.1)
    run = await rig.client.cancel(run.thread, run.id)
    require(run.has_ended, f"A cancelled run goes on: {run}.")


async def _stream(session: aiohttp.ClientSession) -> None:
    """The client hangs up on a stream that would go on."""
    task = Task(calls=1)
    async with session.get(f"/v1/threads/{task.key}/events", headers={"Accept": "text/event-stream"}) as stream:
        start = {"agent": "idempotent", "input": task.prompt, "thread": task.key}
        (await session.post("/v1/runs", json=start)).release()
        async for line in stream.content:
            frame = msgspec.json.decode(line[6:]) if line.startswith(b"data: ") else {}
            if frame.get("type") in ("run.completed", "run.failed"):
                return task.check(frame.get("output", frame))
    raise WrongResultError("A stream ended before its run did.")


async def _remember(rig: Rig) -> None:
    key = Task().key
    memories = rig.client.memory(user=f"user-{int(key, 16) % USERS}")
    await memories.remember(key, f"The key is {key}.")
    found = await memories.search(key)
    require(found, "A memory was not found.")
