"""How the time for a tree of runs grows with its width, and that parents hold no slot while they wait."""

import os
import statistics
import time
from unittest import mock

from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, running
from benchmarks.task import Task, require

BRANCHES, DEPTH = 3, 4


async def measure(plan: Plan, report: Report) -> None:
    few, many = plan.children
    async with running() as rig:
        await fan_out(rig, few)
        times = {count: [await fan_out(rig, count) for _ in range(plan.repeats)] for count in plan.children}
    for count, taken in times.items():
        report.add(f"Fan-out of {count:,} children", "s", taken)
    ratios = [taken / statistics.median(times[few]) for taken in times[many]]
    report.add(f"Fan-out of {many:,} children over {few:,}", "x", ratios, Target("at most", 12))

    with mock.patch.dict(os.environ, THREADLINE_SLOTS="2"):
        async with running() as rig:
            began = time.monotonic()
            run = await rig.client.run("nested", [BRANCHES] * DEPTH)
            require(run.output == BRANCHES**DEPTH, f"Nested parents should count their leaves: {run}.")
            report.add(
                f"{BRANCHES**DEPTH} leaves under {DEPTH} levels of parents, on two slots",
                "s",
                [time.monotonic() - began],
            )


async def fan_out(rig: Rig, count: int) -> float:
    tasks = [Task(calls=0) for _ in range(count)]
    began = time.monotonic()
    run = await rig.client.run("fan_out", [task.prompt for task in tasks])
    taken = time.monotonic() - began
    require(run.status == "completed", f"A fan-out failed: {run.error}.")
    for task, output in zip(tasks, run.output, strict=True):
        task.check(output)
    return taken
