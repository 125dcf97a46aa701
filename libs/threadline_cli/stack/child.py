"""A child process that does not outlive this one, and whose own children do not outlive it."""

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from threadline_cli.stack.reaper import Family

_reaper: subprocess.Popen[bytes] | None = None
_reaper_lock = threading.Lock()


class Child:
    """Starts `command` at once. `options` are those of `subprocess.Popen`."""

    def __init__(self, command: Sequence[str | Path], stop_signal: int = signal.SIGTERM, **options: Any) -> None:
        # A session of its own keeps the terminal's Ctrl-C away from it, so that its parent chooses the order of stops.
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
        self.pid = self._process.pid
        self.output = self._process.stdout
        self._family = Family(psutil.Process(self.pid), stop_signal)
        _tell_reaper(self.pid, stop_signal)

    @property
    def exit_code(self) -> int | None:
        """None while it runs, and negative if a signal ended it."""
        return self._process.poll()

    def ask_to_stop(self) -> None:
        self._family.ask_to_stop()

    def finish(self, grace: float) -> None:
        """Waits up to `grace` seconds for it to exit, then kills it and whatever it has left."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._family.scan()
        self._family.kill()
        self._process.wait()

    def stop(self, grace: float) -> None:
        self.ask_to_stop()
        self.finish(grace)

    def kill(self) -> None:
        self.finish(grace=0)


def describe_exit(code: int) -> str:
    return f"exited with code {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"


def _tell_reaper(pid: int, stop_signal: int) -> None:
    global _reaper
    with _reaper_lock:
        if _reaper is None or _reaper.poll() is not None:
            _reaper = subprocess.Popen(
                [sys.executable, "-P", "-m", "threadline_cli.stack.reaper"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        assert _reaper.stdin is not None
        _reaper.stdin.write(b"%d %d\n" % (pid, stop_signal))
