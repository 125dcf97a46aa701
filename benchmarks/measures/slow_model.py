"""Thousands of runs at once against a model that takes its time."""

import asyncio
import time

from benchmarks.meters import peak_resident_mb
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import running, scalar
from benchmarks.scoring import MODEL_CALLS
from benchmarks.task import Task, require
from threadline.core.runs import Run
from threadline_cli.stack.environment import SERVICES

PATIENCE_SECONDS = 90
OVERLAPPING = """
    select count(*) from run_records
    where state = 'completed' and started_at < (select min(ended_at) from run_records)
"""


async def measure(plan: Plan, report: Report) -> None:
    runs = plan.slow_runs
    async with running() as rig, await rig.database() as database:
        began = time.monotonic()
        await _finish([asyncio.create_task(rig.carry_out(Task(delay=plan.slow_seconds))) for _ in range(runs)])
        await rig.projected(database)
        took = time.monotonic() - began
        overlapping, tally = await scalar(database, OVERLAPPING), rig.model.tally()
        peaks = {name: peak_resident_mb(*rig.stack.pids(name)) for name in (*SERVICES, "nats")}

    about = f"{runs:,} slow runs"
    report.add(f"{about}: in flight together, and finished", "", [overlapping], Target("at least", runs))
    report.add(f"{about}: time for all, of which {MODEL_CALLS * plan.slow_seconds:g} s is the model's", "s", [took])
    report.add(f"{about}: most calls open at the provider", "", [tally.most_held])
    report.add(f"{about}: model calls repeated", "", [tally.requests - runs * MODEL_CALLS])
    for name, peak in peaks.items():
        report.add(f"{about}: peak memory of {name}", "MB", [peak], Target("under", 500) if name in SERVICES else None)


async def _finish(runs: list[asyncio.Task[Run]]) -> None:
    try:
        _, unfinished = await asyncio.wait(runs, timeout=PATIENCE_SECONDS)
    finally:
        for run in runs:
            run.cancel()
        outcomes = await asyncio.gather(*runs, return_exceptions=True)
    errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
    summary = f"Of {len(runs):,} runs, {len(unfinished):,} had not ended in {PATIENCE_SECONDS} s"
    require(not unfinished and not errors, f"{summary} and {len(errors):,} failed. {errors[0] if errors else ''}")
