"""What a run costs the projector when it rebuilds. Its cost when it follows is part of the main workload."""

import asyncio

from benchmarks.load import for_each
from benchmarks.meters import CpuMeter
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rig import POLL_SECONDS, running, scalar
from benchmarks.task import Task, require


async def measure(plan: Plan, report: Report) -> None:
    runs = plan.rebuilt_runs
    costs: dict[str, list[float]] = {"projector": [], "postgres": []}
    async with running() as rig, await rig.database() as database:
        await for_each((Task() for _ in range(runs)), rig.carry_out, plan.in_flight)
        await rig.projected(database)
        for _ in range(plan.repeats):
            await database.execute("drop schema threadline cascade")
            meter = CpuMeter({name: rig.stack.pids(name) for name in costs})
            while not await scalar(database, "select to_regclass('threadline.progress')"):
                await asyncio.sleep(POLL_SECONDS)
            await rig.projected(database)
            spent = meter.spent()
            rebuilt = await scalar(database, "select count(*) from run_records where state = 'completed'")
            require(rebuilt == runs, f"The log has {runs} runs, and the rebuilt tables have {rebuilt}.")
            for name, samples in costs.items():
                samples.append(1000 * spent[name] / runs)
    for name, samples in costs.items():
        report.add(f"Rebuilding {runs:,} runs: CPU per run of {name}", "ms", samples)
