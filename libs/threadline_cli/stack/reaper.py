"""The process that ends what a stack started, once the starter is gone, even by SIGKILL.

The starter writes one line per child, "PID SIGNAL", to this process's standard input, and the end of that input
means that it has died. A process group is not enough to find a child's own children, since MCP servers and Postgres
backends start sessions of their own, so the reaper keeps a list of each child's descendants as well.
"""

import contextlib
import os
import select
import signal
from collections import defaultdict
from dataclasses import dataclass, field

import psutil

from threadline_cli.stack.waiting import wait_until

SCAN_SECONDS = 1
GRACE_SECONDS = 5


@dataclass
class Family:
    """A child, which leads a process group, and the descendants that it has been seen to have."""

    head: psutil.Process
    stop_signal: int
    descendants: set[psutil.Process] = field(default_factory=set)

    def scan(self) -> None:
        self.descendants = set(filter(is_alive, self.descendants))
        with contextlib.suppress(psutil.Error):
            self.descendants.update(self.head.children(recursive=True))

    def ask_to_stop(self) -> None:
        self.scan()
        with contextlib.suppress(psutil.Error):
            self.head.send_signal(self.stop_signal)

    def kill(self) -> None:
        # psutil refuses to signal a pid that has passed to another process. The group needs the same care.
        if self.head.is_running() or not psutil.pid_exists(self.head.pid):
            with contextlib.suppress(OSError):
                os.killpg(self.head.pid, signal.SIGKILL)
        for process in self.descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Census:
    """Finds descendants as `Family.scan` does, but reads only the processes that are new since it last looked."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def scan(self, families: list[Family]) -> None:
        children = self._children()
        for family in families:
            family.descendants = set(filter(psutil.Process.is_running, family.descendants))
            parents = [family.head]
            while parents:
                parent = parents.pop()
                for pid in children.pop(parent.pid, ()):
                    with contextlib.suppress(psutil.Error):
                        # What was noted is only a hint, since a pid may have passed to another process.
                        if (child := psutil.Process(pid)).ppid() == parent.pid and parent.is_running():
                            family.descendants.add(child)
                            parents.append(child)

    def _children(self) -> dict[int, list[int]]:
        pids = set(psutil.pids())
        self._parents = {pid: parent for pid, parent in self._parents.items() if {pid, parent or pid} <= pids}
        for pid in pids - self._parents.keys():
            with contextlib.suppress(psutil.Error):
                self._parents[pid] = psutil.Process(pid).ppid()
        children = defaultdict(list)
        for pid, parent in self._parents.items():
            children[parent].append(pid)
        return children


def main() -> None:
    families: list[Family] = []
    census = Census()
    with open(0, "rb", buffering=0) as orders:
        while True:
            if select.select([orders], [], [], SCAN_SECONDS)[0]:
                if not (line := orders.readline()):
                    break
                pid, stop_signal = map(int, line.split())
                with contextlib.suppress(psutil.Error):
                    families.append(Family(psutil.Process(pid), stop_signal))
            for family in [each for each in families if not is_alive(each.head)]:
                family.kill()
                families.remove(family)
            census.scan(families)
    for family in families:
        family.ask_to_stop()
    wait_until(lambda: not any(is_alive(family.head) for family in families), GRACE_SECONDS)
    for family in families:
        family.scan()
        family.kill()


if __name__ == "__main__":
    main()
