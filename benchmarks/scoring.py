"""The main workload: one procedure, which every system goes through."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from statistics import median

from benchmarks.meters import CpuMeter, Processes
from benchmarks.model import Model
from benchmarks.plan import Plan
from benchmarks.report import Form, Score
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


async def score(system: System, model: Model, plan: Plan) -> Score:
    result = Score(system.name, system.form)
    requests_before, recorded_before = model.tally().requests, await system.count_recorded()
    runs = len(await system.drive(plan.in_flight, plan.seconds / 2))

    for _ in range(plan.repeats):
        meter = CpuMeter({**system.processes, "provider": [model.pid]})
        began = time.monotonic()
        count = len(await system.drive(plan.in_flight, plan.seconds))
        result.runs_per_second.append(count / (time.monotonic() - began))
        spent = meter.spent()
        result.cpu_ms.append(1000 * sum(spent.values()) / count)
        for name, seconds in spent.items():
            result.cpu_ms_by_process.setdefault(name, []).append(1000 * seconds / count)

        alone = await system.drive(1, plan.seconds / 4)
        result.alone_ms.append(1000 * median(alone))
        runs += count + len(alone)

    requests, recorded = model.tally().requests - requests_before, await system.count_recorded() - recorded_before
    require(requests == runs * MODEL_CALLS, f"{system.name} made {requests} model calls for {runs} runs.")
    require(recorded == runs, f"{system.name} finished {runs} runs, and Postgres holds {recorded}.")
    return result
