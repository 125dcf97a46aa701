"""`threadline replay --agent` of every thread, on a small log and on a large one."""

from contextlib import aclosing

from benchmarks.long_logs import holding, timed
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.task import Task, require


async def measure(plan: Plan, report: Report) -> None:
    peaks, (few, many) = [], plan.logged_runs
    async with aclosing(holding(plan.logged_runs, without=("projector", "memory"))) as stacks:
        async for runs, rig in stacks:
            steps, command = runs * (2 * Task().calls + 1), ("replay", "--agent", "idempotent", "--last", str(runs))
            samples = [await timed(rig, *command) for _ in range(plan.repeats)]
            for each in samples:
                require(f": {steps:,} steps in {runs:,} threads" in each.output, f"The replay said: {each.output}")
            target = Target("at least", 5000) if runs == many else None
            report.add(f"Replaying {runs:,} runs", "steps/s", [steps / each.seconds for each in samples], target)
            peaks.append([each.peak_mb for each in samples])
            report.add(f"Replaying {runs:,} runs: peak memory", "MB", peaks[-1])
    growth = [large / small for small, large in zip(*peaks, strict=True)]
    report.add(f"Replaying: peak memory, {many:,} runs over {few:,}", "x", growth, Target("at most", 1.1))
