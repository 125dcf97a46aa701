"""`threadline rebuild` beside a stack that serves, on a small log and on a large one."""

from contextlib import aclosing

import msgspec

from benchmarks.long_logs import Timed, holding, timed
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, scalar
from benchmarks.task import require


async def measure(plan: Plan, report: Report) -> None:
    peaks, (few, many) = [], plan.logged_runs
    async with aclosing(holding(plan.logged_runs)) as stacks:
        async for runs, rig in stacks:
            events, samples = await _sample(rig, runs, plan.repeats)
            target = Target("at least", 10_000) if runs == many else None
            report.add(f"Rebuilding {runs:,} runs", "events/s", [events / each.seconds for each in samples], target)
            peaks.append([each.peak_mb for each in samples])
            report.add(f"Rebuilding {runs:,} runs: peak memory", "MB", peaks[-1])
    growth = [large / small for small, large in zip(*peaks, strict=True)]
    report.add(f"Rebuilding: peak memory, {many:,} runs over {few:,}", "x", growth, Target("at most", 1.1))


async def _sample(rig: Rig, runs: int, repeats: int) -> tuple[int, list[Timed]]:
    samples = []
    async with await rig.database() as database:
        await rig.projected(database)
        events = await scalar(database, "select sum(last_event)::bigint from threads")
        for _ in range(repeats):
            await database.execute("truncate run_records cascade")
            samples.append(sample := await timed(rig, "rebuild", "--json"))
            counted = msgspec.json.decode(sample.output)["rebuilt"][0]["events"]
            rebuilt = await scalar(database, "select count(*) from run_records where state = 'completed'")
            require(rebuilt == runs, f"The log has {runs} runs, and the rebuilt tables have {rebuilt}.")
            require(counted == events, f"The log has {events} events, and the rebuild counted {counted}.")
    return events, samples
