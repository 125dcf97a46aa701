"""The demo's stage as processes of this machine."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
import yaml

from examples.demo.models import Model
from examples.demo.screen import DemoError
from threadline.config import CONFIG_FILE
from threadline_cli.stack.child import describe_exit
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.supervisor import LocalStack
from threadline_cli.stack.waiting import wait_until

DEATH_SECONDS = 30

# The demo kills a worker, so it keeps away from any servers that the user's settings name.
OWN_STACK = {
    "THREADLINE_NATS_URL": "",
    "THREADLINE_DATABASE_URL": "",
    "THREADLINE_HOST": "127.0.0.1",
    "THREADLINE_DRAIN_SECONDS": "2",
}


@contextmanager
def processes(app: Path, model: Model, log: Callable[[str], None]) -> Iterator["Processes"]:
    stack_log: list[str] = []

    def note(source: str, line: str) -> None:
        log(f"{source:<9} | {line}")
        if source == "stack":
            stack_log.append(line)

    (app / CONFIG_FILE).write_text(yaml.safe_dump(model.config))
    with LocalStack(app, env=model.env | OWN_STACK | {"DEMO_BANK": str(app)}, log=note) as stack:
        yield Processes(stack, stack_log)


class Processes:
    description = f"NATS, Postgres, {', '.join(SERVICES)}."
    kill_command = "kill -9"

    def __init__(self, stack: LocalStack, stack_log: Sequence[str]) -> None:
        self._stack, self._stack_log = stack, stack_log
        self.nats_url, self.namespace, self.database_url = stack.nats_url, stack.namespace, stack.database_url
        self.bank = stack.directory

    def workers(self) -> list[str]:
        return [str(pid) for pid in self._stack.pids("agent")]

    def owner(self) -> str:
        [only] = self.workers()
        return only

    def kill(self, worker: str) -> None:
        os.kill(int(worker), signal.SIGKILL)
        if not wait_until(lambda: not psutil.pid_exists(int(worker)), DEATH_SECONDS):
            raise DemoError(f"The worker {worker} did not die.")

    def died_of_sigkill(self, worker: str) -> bool:
        return any(line.startswith(f"agent {describe_exit(-signal.SIGKILL)}") for line in self._stack_log)
