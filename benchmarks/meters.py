"""CPU time and memory, as the operating system reports them."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

Processes = Mapping[str, Sequence[int]]
"""Process ids, by the name under which they are reported."""

MB = 1_000_000


def cpu_seconds(pid: int) -> float:
    """User and system time of a process and its descendants, living or not. Postgres has one for each connection."""
    root = psutil.Process(pid)
    while True:
        family = [root, *root.children(recursive=True)]
        # When a child ends, its time moves to its parent. A reading across that moment would be wrong, so take another.
        with suppress(psutil.NoSuchProcess):
            times = [member.cpu_times() for member in family]
            return sum(each.user + each.system + each.children_user + each.children_system for each in times)


class CpuMeter:
    """Counts from when it is made. This process is reported as `benchmark`."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._before = self._read()
        self._own_before = time.process_time()

    def spent(self) -> dict[str, float]:
        own = time.process_time() - self._own_before
        return {name: seconds - self._before[name] for name, seconds in self._read().items()} | {"benchmark": own}

    def _read(self) -> dict[str, float]:
        return {name: sum(map(cpu_seconds, pids)) for name, pids in self._processes.items()}


def resident_mb(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / MB


def peak_resident_mb(pid: int) -> float:
    """The kernel's own high-water mark, which no spike can slip past."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) * 1024 / MB
