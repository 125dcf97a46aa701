"""What runs cost while they wait for a person."""

import asyncio
import time

from benchmarks.load import for_each
from benchmarks.meters import MB, CpuMeter, resident_mb
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, ask_jetstream, running, scalar
from benchmarks.task import Task, require
from threadline.core.runs import Waiting
from threadline.store.folds import CACHE_BYTES

CACHE_MB = 2 * CACHE_BYTES / MB
"""The cache counts commits as they are stored, and promises about twice that in memory."""

APPROVED = 200


async def measure(plan: Plan, report: Report) -> None:
    tasks = [Task(calls=1) for _ in range(plan.waiting_runs)]
    waiting: dict[Task, Waiting] = {}

    async with running() as rig, await rig.database() as database:

        async def start(task: Task) -> None:
            run = await rig.client.run("approved", task.prompt)
            require([item.kind for item in run.waiting] == ["approval"], f"A run should wait for approval: {run}.")
            waiting[task] = run.waiting[0]

        async def approve(task: Task) -> None:
            run = await rig.client.answer(waiting[task].thread, waiting[task].id, approve=True, wait=None)
            task.check(run.error or run.output)

        (agent,) = rig.stack.pids("agent")
        memory = [resident_mb(agent)]
        for half in (tasks[: len(tasks) // 2], tasks[len(tasks) // 2 :]):
            await for_each(half, start, plan.in_flight)
            memory.append(resident_mb(agent))
        await rig.projected(database)
        listed = await scalar(database, "select count(*) from waiting")
        require(listed == len(tasks), f"{len(tasks)} runs wait, and Postgres lists {listed}.")
        idle = await _share_of_a_core(rig, plan.seconds / 2)
        stored, lent = await _inbox(rig)
        # From the oldest, long gone from the cache, to the newest.
        await for_each(tasks[:: max(1, len(tasks) // APPROVED)], approve, plan.in_flight)

    about = f"{len(tasks):,} runs waiting"
    report.add(f"{about}: messages in the inbox", "", [stored], Target("at most", 0))
    report.add(f"{about}: acks pending", "", [lent], Target("at most", 0))
    report.add(f"{about}: growth of the agent's memory", "MB", [memory[2] - memory[0]], Target("at most", CACHE_MB))
    report.add(f"{about}: of that growth, in the second half", "MB", [memory[2] - memory[1]])
    report.add(f"{about}: CPU of the whole stack", "% of a core", [100 * idle])


async def _share_of_a_core(rig: Rig, seconds: float) -> float:
    meter, began = CpuMeter(rig.processes()), time.monotonic()
    await asyncio.sleep(seconds)
    return sum(meter.spent().values()) / (time.monotonic() - began)


async def _inbox(rig: Rig) -> tuple[int, int]:
    subjects = rig.store.subjects
    stream = await ask_jetstream(rig.store, f"STREAM.INFO.{subjects.INBOX}")
    consumer = await ask_jetstream(rig.store, f"CONSUMER.INFO.{subjects.INBOX}.{subjects.consumer('approved')}")
    return stream["state"]["messages"], consumer["num_ack_pending"]
