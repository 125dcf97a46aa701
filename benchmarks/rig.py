"""Threadline as `threadline dev` runs it, on fresh data, with the model and a client."""

import asyncio
import itertools
import json
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import msgspec
import psycopg

import threadline
from benchmarks.model import ROOT, Model, running_model
from benchmarks.task import Task, require
from threadline.bus.nats import NatsBus
from threadline.client import Client
from threadline.core.runs import Run
from threadline.store import Store
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.supervisor import LocalStack, print_line

POLL_SECONDS = 0.01
LOG_LINES = 10
SERVER_SECONDS = 60
PROGRAM_SETTINGS = ("CACHE_DIR", "NATS_SERVER", "NATS_RELEASES", "POSTGRES_BIN")


@dataclass(frozen=True)
class Rig:
    stack: LocalStack
    model: Model
    client: Client
    members: list[str]

    @property
    def store(self) -> Store:
        return self.client.store

    def processes(self) -> dict[str, list[int]]:
        return {name: self.stack.pids(name) for name in self.members}

    async def carry_out(self, task: Task, agent: str = "idempotent") -> Run:
        run = await self.client.run(agent, task.prompt)
        task.check(run.error or run.output)
        return run

    async def database(self) -> psycopg.AsyncConnection[Any]:
        return await psycopg.AsyncConnection.connect(self.stack.database_url, autocommit=True)

    async def projected(self, database: psycopg.AsyncConnection[Any]) -> None:
        """Returns once Postgres has everything that the log has now."""
        last = await self.store.bus.last(self.store.subjects.LOG, self.store.subjects.every_log)
        while last and await scalar(database, "select sequence from progress where stream = 'log'") < last.sequence:
            await asyncio.sleep(POLL_SECONDS)


async def scalar(database: psycopg.AsyncConnection[Any], query: str) -> Any:
    (row,) = await (await database.execute(query.encode())).fetchall()
    return row[0]


async def ask_jetstream(store: Store, operation: str) -> dict[str, Any]:
    reply = await store.bus.request(f"$JS.API.{operation}", b"", timeout=30)
    info: dict[str, Any] = msgspec.json.decode(reply or b'{"error": "no answer"}')
    require("error" not in info, f"NATS refused {operation}: {info.get('error')}.")
    return info


def keep_to_this_machine() -> None:
    """Drop the settings that would point a stack at someone's real servers, or change what is measured."""
    for name in list(os.environ):
        if name.startswith("THREADLINE_") and name.removeprefix("THREADLINE_") not in PROGRAM_SETTINGS:
            del os.environ[name]
    for name in ("no_proxy", "NO_PROXY"):
        os.environ[name] = ",".join(filter(None, ["127.0.0.1", os.environ.get(name)]))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="threadline-bench-") as folder:
        yield Path(folder)


def install_app(folder: Path, model: Model) -> dict[str, str]:
    """Gives the environment that it runs in."""
    shutil.copytree(ROOT / "benchmarks" / "app", folder, dirs_exist_ok=True)
    return {
        **os.environ,
        "BENCHMARK_PROVIDER_URL": model.url,
        "PYTHONPATH": str(ROOT),
        "THREADLINE_LOG_LEVEL": "warning",
        "THREADLINE_DRAIN_SECONDS": "1",  # Work is left over only when a measure has failed.
    }


def _first_lines() -> Callable[[str, str], None]:
    """An overloaded stack logs a line for every run, which would bury the report."""
    seen = itertools.count()

    def show(source: str, line: str) -> None:
        if (count := next(seen)) <= LOG_LINES:
            print_line(source, line if count < LOG_LINES else "The rest of this stack's log is left out.")

    return show


@asynccontextmanager
async def running_in(folder: Path, without: Collection[str] = ()) -> AsyncIterator[Rig]:
    """On whatever data an earlier stack left in `folder`."""
    services = [name for name in SERVICES if name not in without]
    with running_model() as model:
        env = install_app(folder, model)
        with LocalStack(folder, replicas=dict.fromkeys(without, 0), env=env, log=_first_lines()) as stack:
            async with threadline.connect(stack.nats_url, namespace=stack.namespace) as client:
                rig = Rig(stack, model, client, [*services, "nats", "postgres"])
                began_with = rig.processes()
                yield rig
                require(rig.processes() == began_with, "A process died and was replaced while it was being measured.")


@asynccontextmanager
async def running(without: Collection[str] = ()) -> AsyncIterator[Rig]:
    with scratch_folder() as folder:
        async with running_in(folder, without) as rig:
            yield rig


@asynccontextmanager
async def unsynced(nats_folder: Path, url: str) -> AsyncIterator[Store]:
    """The stack's NATS with its sync turned off, for filling only. The stack never reads this configuration."""
    config = json.loads((nats_folder / "nats.conf").read_text())
    del config["jetstream"]["sync_interval"]
    (nats_folder / "filling.conf").write_text(json.dumps(config))
    server = Child([programs.nats_server(), "--config", "filling.conf"], cwd=nats_folder, stderr=DEVNULL)
    try:
        bus = await NatsBus.connect(url, patience=SERVER_SECONDS)
        try:
            yield Store(bus)
        finally:
            await bus.close()
    finally:
        server.stop(SERVER_SECONDS)
