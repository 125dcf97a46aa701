"""`threadline replay --agent` as a user runs it: reading from NATS, replaying and comparing."""

import asyncio
import os
import re
import sys
import time
from contextlib import suppress

from benchmarks.load import for_each
from benchmarks.meters import peak_resident_mb
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, install_app, running
from benchmarks.task import Task, require

SAMPLE_SECONDS = 0.02


async def measure(plan: Plan, report: Report) -> None:
    few, many = plan.replayed_runs
    async with running(without=("projector", "memory")) as rig:
        await for_each((Task() for _ in range(many)), rig.carry_out, plan.in_flight)
        brief, small = await _replay(rig, few)
        speeds, peaks = zip(*[await _replay(rig, many) for _ in range(plan.repeats)], strict=True)
    report.add(f"Replaying {few:,} threads, with start-up", "steps/s", [brief])
    report.add(f"Replaying {many:,} threads, with start-up", "steps/s", list(speeds), Target("at least", 5000))
    report.add(f"Replaying {many:,} threads: peak memory", "MB", list(peaks))
    growth = [peak / small for peak in peaks]
    report.add(f"Replay's peak memory, {many:,} threads over {few:,}", "x", growth, Target("at most", 1.1))


async def _replay(rig: Rig, threads: int) -> tuple[float, float]:
    """Gives steps a second, and the peak of memory."""
    folder, began, peak = rig.stack.directory, time.monotonic(), 0.0
    command = [sys.executable, "-m", "threadline_cli", "replay", "--agent", "idempotent", "--last", str(threads)]
    env = os.environ | install_app(folder, rig.model)
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=env, stdout=asyncio.subprocess.PIPE)
    ended = asyncio.create_task(process.communicate())
    while not ended.done():
        with suppress(OSError, KeyError):  # It has just ended.
            peak = peak_resident_mb(process.pid)
        await asyncio.wait([ended], timeout=SAMPLE_SECONDS)
    took, said = time.monotonic() - began, ended.result()[0].decode()
    steps = threads * (2 * Task().calls + 1)
    is_right = process.returncode == 0 and re.search(rf": {steps:,} steps in {threads:,} threads", said)
    require(is_right, f"The replay of {threads} threads said: {said}")
    return steps / took, peak
