"""The main workload: one procedure, which every system goes through."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from statistics import median

from benchmarks.meters import CpuMeter, Processes
from benchmarks.model import Model
from benchmarks.plan import Plan
from benchmarks.report import Form, Report
from benchmarks.task import Task, require

MODEL_CALLS = Task.calls + 1


@dataclass(frozen=True)
class System:
    name: str
    form: Form
    processes: Processes
    drive: Callable[[int, float], Awaitable[list[float]]]
    """Keeps so many runs in flight for so many seconds. Gives their durations, once all that they caused is done."""
    count_recorded: Callable[[], Awaitable[int]]
    """How many finished runs Postgres holds."""


async def take_turn(system: System, model: Model, plan: Plan, report: Report) -> None:
    """Adds one sample of each measure to the system's score."""
    requests_before, recorded_before = model.tally().requests, await system.count_recorded()
    warming = await system.drive(plan.in_flight, plan.seconds / 2)

    meter, began = CpuMeter({**system.processes, "provider": [model.pid]}), time.monotonic()
    count = len(await system.drive(plan.in_flight, plan.seconds))
    seconds, spent = time.monotonic() - began, meter.spent()
    alone = await system.drive(1, plan.seconds / 4)

    runs = len(warming) + count + len(alone)
    requests, recorded = model.tally().requests - requests_before, await system.count_recorded() - recorded_before
    require(requests == runs * MODEL_CALLS, f"{system.name} made {requests} model calls for {runs} runs.")
    require(recorded == runs, f"{system.name} finished {runs} runs, and Postgres holds {recorded}.")

    score = report.score_of(system.name, system.form)
    score.runs_per_second.append(count / seconds)
    score.alone_ms.append(1000 * median(alone))
    score.cpu_ms.append(1000 * sum(spent.values()) / count)
    for name, cpu_seconds in spent.items():
        score.cpu_ms_by_process.setdefault(name, []).append(1000 * cpu_seconds / count)
