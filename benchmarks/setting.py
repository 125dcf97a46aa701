"""The machine and the programs that a report's figures belong to."""

import os
import platform
import subprocess
import tempfile
from pathlib import Path

import psutil

from benchmarks.plan import Plan
from threadline_cli.stack import programs

SAMPLE_SECONDS = 1


def describe(plan: Plan) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.partition(": ")[2] for line in cpuinfo if line.startswith("model name")), platform.machine())
    nats, postgres = _version(programs.nats_server()), _version(programs.postgres_bin() / "postgres")
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores of {cpu}, {psutil.virtual_memory().total / 2**30:.0f} GiB",
        "System": f"{platform.freedesktop_os_release()['PRETTY_NAME']}, data on {_file_system()}",
        "Other load at the start": f"{psutil.cpu_percent(SAMPLE_SECONDS):.0f}% of the cores",
        "Programs": f"Python {platform.python_version()}, nats-server {nats}, Postgres {postgres}",
        "Workload": f"{plan.repeats} x {plan.seconds:g} s at {plan.in_flight} in flight",
    }


def _version(program: Path) -> str:
    words = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout.split()
    return next(word.lstrip("v") for word in words if word.lstrip("v")[:1].isdigit())


def _file_system() -> str:
    """On tmpfs a sync costs nothing, so the reader must be told."""
    data = Path(tempfile.gettempdir()).resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if data.is_relative_to(mount.mountpoint)]
    return max(mounts, key=lambda mount: len(mount.mountpoint)).fstype
