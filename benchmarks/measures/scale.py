"""Time and memory at the usual size of four things, and at ten times that."""

import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

from benchmarks.load import for_each
from benchmarks.long_logs import holding
from benchmarks.measures.fan_out import fan_out
from benchmarks.measures.log_size import RESULT_BYTES
from benchmarks.meters import peak_resident_mb
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, running
from benchmarks.task import Task
from threadline_cli.stack.environment import SERVICES

RUNS_PER_LANE = 10


class Cost(NamedTuple):
    seconds: float
    peaks: dict[str, float]


async def thread(plan: Plan, report: Report) -> None:
    await _grow(report, "Tool calls in a thread", plan.tool_calls[1], _long_run)


async def width(plan: Plan, report: Report) -> None:
    await _grow(report, "Children in a fan-out", plan.children[1], fan_out)


async def result(plan: Plan, report: Report) -> None:
    await _grow(report, "Bytes in each of four results", plan.result_bytes, _large_results)


async def threads(plan: Plan, report: Report) -> None:
    costs = {}
    async with aclosing(holding(plan.logged_runs)) as stacks:
        async for count, rig in stacks:
            async with await rig.database() as database:
                await rig.projected(database)
            tasks = (Task() for _ in range(RUNS_PER_LANE * plan.in_flight))
            costs[count] = await _cost(rig, for_each(tasks, rig.carry_out, plan.in_flight))
    _add(report, "Threads in the log", costs)


async def _long_run(rig: Rig, calls: int) -> None:
    await rig.carry_out(Task(calls=calls, size=RESULT_BYTES))


async def _large_results(rig: Rig, size: int) -> None:
    await rig.carry_out(Task(size=size))


async def _grow(report: Report, about: str, usual: int, work: Callable[[Rig, int], Awaitable[object]]) -> None:
    async with running() as rig:
        await rig.carry_out(Task())
        _add(report, about, {size: await _cost(rig, work(rig, size)) for size in (usual, 10 * usual)})


async def _cost(rig: Rig, work: Awaitable[object]) -> Cost:
    async with await rig.database() as database:
        began = time.monotonic()
        await work
        await rig.projected(database)
        seconds = time.monotonic() - began
    return Cost(seconds, {name: peak_resident_mb(*rig.stack.pids(name)) for name in (*SERVICES, "nats")})


def _add(report: Report, about: str, costs: dict[int, Cost]) -> None:
    for size, (seconds, peaks) in costs.items():
        largest, target = max(SERVICES, key=peaks.__getitem__), Target("under", 500) if size == max(costs) else None
        report.add(f"{about}, {size:,}: time", "s", [seconds])
        report.add(f"{about}, {size:,}: peak memory of the largest service, {largest}", "MB", [peaks[largest]], target)
        report.add(f"{about}, {size:,}: peak memory of nats", "MB", [peaks["nats"]])
