"""One replica of a service as a child process, with what it prints."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from subprocess import PIPE, STDOUT

from threadline_cli.stack.child import Child

KEPT_LINES = 200
MAX_LINE_BYTES = 16384
TAIL_LINES = 20
LAST_OUTPUT_SECONDS = 1


class ServiceProcess(Child):
    """Its output is held back until `show_output`, since a mistake in a user's file makes every service complain."""

    def __init__(self, service: str, directory: Path, env: Mapping[str, str], show: Callable[[str], None]) -> None:
        # -P keeps a user's file, say random.py, from standing in for a module that Threadline itself imports.
        command = [sys.executable, "-P", "-m", "threadline_cli", "serve", service, str(directory)]
        super().__init__(command, cwd=directory, env=env, stdout=PIPE, stderr=STDOUT)
        self._show = show
        self._showing = False
        self._lines: deque[str] = deque(maxlen=KEPT_LINES)
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, name=f"output of {service}", daemon=True)
        self._reader.start()

    def show_output(self) -> None:
        with self._lock:
            if not self._showing:
                self._showing = True
                for line in self._lines:
                    self._show(line)

    def finish(self, grace: float) -> None:
        super().finish(grace)
        self._reader.join(LAST_OUTPUT_SECONDS)

    def tail(self) -> str:
        with self._lock:
            return "\n".join(list(self._lines)[-TAIL_LINES:])

    def _read(self) -> None:
        assert self.output is not None
        with self.output:
            while raw := self.output.readline(MAX_LINE_BYTES):
                line = raw.decode(errors="replace").rstrip()
                with self._lock:
                    self._lines.append(line)
                    if self._showing:
                        self._show(line)
