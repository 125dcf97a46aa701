"""How long the command keeps a person waiting."""

import asyncio
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.model import running_model
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rig import install_app, scratch_folder
from benchmarks.task import require
from threadline_cli.stack.child import Child

THREADLINE = [sys.executable, "-P", "-m", "threadline_cli"]
STOP_SECONDS = 60


async def measure(plan: Plan, report: Report) -> None:
    helps, readies = [], []
    with running_model() as model:
        for _ in range(plan.repeats):
            helps.append(_help_seconds())
            with scratch_folder() as folder:
                readies.append(await _ready_seconds(folder, install_app(folder, model)))
    report.add("`threadline --help`", "ms", [1000 * seconds for seconds in helps])
    report.add("`threadline dev` until ready, with no data yet", "s", readies)


def _help_seconds() -> float:
    began = time.monotonic()
    done = subprocess.run([*THREADLINE, "--help"], capture_output=True, text=True)
    require(done.returncode == 0 and "Usage" in done.stdout, f"`threadline --help` failed: {done.stderr}")
    return time.monotonic() - began


async def _ready_seconds(folder: Path, env: dict[str, str]) -> float:
    errors = folder / "errors.log"
    began = time.monotonic()
    with errors.open("wb") as log:
        dev = Child([*THREADLINE, "dev", folder, "--port", "0"], env=env, stdout=subprocess.PIPE, stderr=log)
    assert dev.output is not None
    try:
        line = await asyncio.to_thread(dev.output.readline)
        took = time.monotonic() - began
    finally:
        dev.stop(STOP_SECONDS)
        dev.output.close()
    require(line.startswith(b"Threadline is ready"), f"`threadline dev` failed: {errors.read_text()}")
    return took
