"""The supervised members of a stack, and when each is started again."""

import abc
import time
from collections import deque
from collections.abc import Callable

from threadline.errors import SetupError
from threadline_cli.stack.child import describe_exit
from threadline_cli.stack.servers import Server
from threadline_cli.stack.service_process import ServiceProcess

MAX_RESTARTS = 10
RESTART_WINDOW_SECONDS = 60
BACKOFF_SECONDS = 0.1  # For each restart in the window, so the first is immediate.
HOLD_OUTPUT_SECONDS = 10
BAD_SETUP = 2  # A service's exit code for a mistake in a user's file or setting, which a restart would not mend.


class Member(abc.ABC):
    """A place in the stack that one process after another fills. `tend` moves it towards what is wanted."""

    def __init__(self, name: str, report: Callable[[str], None]) -> None:
        self.name = name
        self.wanted = True
        self.failure: str | None = None  # Why it is left down.
        self._report = report
        self._restarts: deque[float] = deque(maxlen=MAX_RESTARTS)
        self._start_at = 0.0

    @property
    @abc.abstractmethod
    def pid(self) -> int | None:
        """None unless it is running and has not been asked to stop."""

    @abc.abstractmethod
    def tend(self) -> None: ...

    @abc.abstractmethod
    def stop(self) -> None:
        """Ends its process gracefully. Like `kill`, this does not count as a death."""

    @abc.abstractmethod
    def kill(self) -> None: ...

    def forgive(self) -> None:
        self.failure = None
        self._restarts.clear()
        self._start_at = 0.0

    @property
    def _is_due(self) -> bool:
        return self.wanted and not self.failure and time.monotonic() >= self._start_at

    def _died(self, how: str, last_words: str) -> None:
        now = time.monotonic()
        recent = sum(now - restart < RESTART_WINDOW_SECONDS for restart in self._restarts)
        if recent >= MAX_RESTARTS:
            self.failure = (
                f"{self.name} {how} after {MAX_RESTARTS} restarts in {RESTART_WINDOW_SECONDS} s, so it is left down."
                + (f" Its last output:\n{last_words}" if last_words else " It printed nothing.")
            )
            return
        self._restarts.append(now)
        self._start_at = now + recent * BACKOFF_SECONDS
        self._report(f"{self.name} {how}. Restarting it.")


class ServerMember(Member):
    def __init__(self, server: Server, report: Callable[[str], None]) -> None:
        super().__init__(server.name, report)
        self.server = server

    @property
    def pid(self) -> int | None:
        return self.server.pid if self.server.is_running else None

    def tend(self) -> None:
        if (code := self.server.exit_code) is not None:
            self.server.stop()
            self._died(describe_exit(code), self.server.log_tail())
        elif not self.server.is_running and self._is_due:
            try:
                self.server.start()
            except (SetupError, OSError) as error:
                self._died("failed to start", str(error))

    def stop(self) -> None:
        self.server.stop()

    def kill(self) -> None:
        self.server.kill()
        self.server.stop()


class Replica(Member):
    def __init__(
        self, name: str, launch: Callable[[], ServiceProcess], grace: float, report: Callable[[str], None]
    ) -> None:
        super().__init__(name, report)
        self._launch = launch
        self._grace = grace
        self._process: ServiceProcess | None = None
        self._launched_at = 0.0
        self._kill_at: float | None = None  # Set while it drains.

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process and process.exit_code is None and self._kill_at is None else None

    def tend(self) -> None:
        if (process := self._process) is None:
            if self._is_due:
                self._start()
        elif self._kill_at is not None:
            if process.exit_code is not None or time.monotonic() >= self._kill_at:
                self.kill()
        elif (code := process.exit_code) is not None:
            self.kill()
            if code == BAD_SETUP:
                self.failure = process.tail() or f"{self.name} {describe_exit(code)} and printed nothing."
            else:
                process.show_output()
                self._died(describe_exit(code), process.tail())
        elif time.monotonic() - self._launched_at > HOLD_OUTPUT_SECONDS:
            process.show_output()

    def show_output(self) -> None:
        if self._process:
            self._process.show_output()

    def drain(self) -> None:
        """Asks it to finish its work and exit, without waiting for that."""
        if self._process and self._kill_at is None:
            self._kill_at = time.monotonic() + self._grace
            self._process.ask_to_stop()

    def stop(self) -> None:
        self.drain()
        if self._process and self._kill_at is not None:
            self._process.finish(max(0, self._kill_at - time.monotonic()))
        self._process = self._kill_at = None

    def kill(self) -> None:
        if self._process:
            self._process.kill()
        self._process = self._kill_at = None

    def _start(self) -> None:
        try:
            self._process = self._launch()
        except SetupError as error:
            self.failure = str(error)
        except OSError as error:
            self._died("failed to start", str(error))
        self._launched_at = time.monotonic()
