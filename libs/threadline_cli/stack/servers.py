"""Real NATS and Postgres servers on loopback, each with its data, port and password in one folder."""

import abc
import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import Any, Self

from threadline.errors import SetupError
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child, describe_exit
from threadline_cli.stack.locks import try_lock
from threadline_cli.stack.ports import LOOPBACK, free_port, why_unusable
from threadline_cli.stack.private_files import write_private
from threadline_cli.stack.waiting import wait_until

USER = "threadline"
START_SECONDS = 120  # Recovery after a crash is part of a start.
STOP_SECONDS = 20
HANDOVER_SECONDS = 15  # How long the processes of a killed server, or of a killed stack, may take to go.
LOG_TAIL_LINES = 8


class Server(abc.ABC):
    """A server whose `url` stays the same when it is stopped or killed and then started again."""

    name: str

    def __init__(self, data_dir: Path | str) -> None:
        self.data_dir = Path(data_dir).absolute()
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.log_file = self.data_dir / "server.log"
        self._child: Child | None = None
        self._has_run = False
        self._access_file = self.data_dir / "access.json"
        try:
            access = json.loads(self._access_file.read_text())
            self.port, self.password = int(access["port"]), str(access["password"])
        except FileNotFoundError:
            self.port, self.password = free_port(), secrets.token_hex(24)
        except (ValueError, KeyError, TypeError):
            raise SetupError(
                f"{self._access_file} is damaged. Restore it, or delete {self.data_dir} to start with no data."
            ) from None

    @property
    @abc.abstractmethod
    def url(self) -> str:
        """Ready to connect with: it holds the password."""

    @property
    def pid(self) -> int:
        if self._child is None:
            raise SetupError(f"{self.name} has no process. Call start() first.")
        return self._child.pid

    @property
    def is_running(self) -> bool:
        return self._child is not None and self._child.exit_code is None

    @property
    def exit_code(self) -> int | None:
        """How it ended, if it ended without being asked to."""
        return self._child.exit_code if self._child else None

    def start(self) -> None:
        """Returns when the server accepts connections. A process left from an earlier start is stopped first."""
        try:
            self._start()
        except SetupError:
            if self._has_run or not why_unusable(self.port):
                raise
            self._start()  # Another program took the port after it was chosen. This chooses again, once.

    def _start(self) -> None:
        self.stop()
        # The server inherits the lock, so the data is taken for exactly as long as any of its processes lives.
        lock = try_lock(self.data_dir / "server.lock", wait=HANDOVER_SECONDS)
        if lock is None:
            raise SetupError(f"Another {self.name} is using {self.data_dir}. Stop it, or use another data folder.")
        with lock:
            if not self._has_run and why_unusable(self.port):
                self.port = free_port()
            write_private(self._access_file, json.dumps({"port": self.port, "password": self.password}))
            if self.log_file.exists():
                self.log_file.replace(self.data_dir / "previous.log")
            with self.log_file.open("wb") as log:
                child = self._child = self._launch(stdout=log, stderr=log, pass_fds=[lock.fileno()])
        settled = wait_until(lambda: child.exit_code is not None or self._is_ready(child.pid), START_SECONDS)
        if not settled or child.exit_code is not None:
            what = f"was not ready in {START_SECONDS} s" if child.exit_code is None else describe_exit(child.exit_code)
            self.stop()
            raise SetupError(f"{self.name} {what}. Mend what the end of {self.log_file} says:\n{self.log_tail()}")
        self._has_run = True

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop(STOP_SECONDS)

    def kill(self) -> None:
        """Ends it with SIGKILL, as a crash would."""
        if self._child:
            self._child.kill()

    def log_tail(self) -> str:
        lines = self.log_file.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return "\n".join(lines).replace(self.password, "***")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abc.abstractmethod
    def _launch(self, **options: Any) -> Child: ...

    @abc.abstractmethod
    def _is_ready(self, pid: int) -> bool: ...


class NatsServer(Server):
    """NATS with JetStream. `max_store_bytes` bounds all streams together; the default is 75% of the free disk."""

    name = "nats"

    def __init__(self, data_dir: Path | str, max_store_bytes: int | None = None) -> None:
        super().__init__(data_dir)
        self.max_store_bytes = max_store_bytes

    @property
    def url(self) -> str:
        return f"nats://{USER}:{self.password}@{LOOPBACK}:{self.port}"

    def _launch(self, **options: Any) -> Child:
        # By default the server acknowledges a write before it syncs, and a power cut can then lose it.
        jetstream: dict[str, object] = {"store_dir": ".", "sync_interval": "always"}
        if self.max_store_bytes is not None:
            jetstream["max_file_store"] = self.max_store_bytes
        config = {
            "listen": f"{LOOPBACK}:{self.port}",
            "authorization": {"user": USER, "password": self.password},
            "jetstream": jetstream,
        }
        write_private(self.data_dir / "nats.conf", json.dumps(config, indent=2))
        return Child([programs.nats_server(), "--config", "nats.conf"], cwd=self.data_dir, **options)

    def _is_ready(self, pid: int) -> bool:
        # It opens its port only once JetStream has recovered.
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=1) as connection:
                return connection.recv(4) == b"INFO"
        except OSError:
            return False


class PostgresServer(Server):
    """Postgres with its durable defaults. `url` names a superuser, which may create more databases."""

    name = "postgres"

    @property
    def url(self) -> str:
        return f"postgresql://{USER}:{self.password}@{LOOPBACK}:{self.port}/postgres"

    @property
    def _cluster(self) -> Path:
        return self.data_dir / "cluster"

    def _launch(self, **options: Any) -> Child:
        folder = programs.postgres_bin()
        if not self._cluster.exists():
            self._create_cluster(folder)
        # The lock that `start` holds proves this file stale. Postgres cannot tell, if the pid has been used again.
        (self._cluster / "postmaster.pid").unlink(missing_ok=True)
        settings = {
            "listen_addresses": LOOPBACK,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on",
            "log_checkpoints": "off",
        }
        command = [str(folder / "postgres"), *(f"--{name}={value}" for name, value in settings.items())]
        try:
            # SIGINT is its fast shutdown. After SIGTERM it would wait for every client to leave.
            return Child(command, signal.SIGINT, **options, **_postgres_options(self._cluster))
        except PermissionError:
            raise _out_of_reach(folder) from None

    def _create_cluster(self, folder: Path) -> None:
        # Built aside and renamed, so that an interrupted first start leaves no half of a cluster.
        draft = self.data_dir / "cluster.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        options = _postgres_options(draft)
        # A pipe keeps the password off the command line, and initdb opens it by name, so it must own it.
        reader, writer = os.pipe()
        if "user" in options:
            os.chown(draft, options["user"], options["group"])
            os.fchown(reader, options["user"], options["group"])
        os.write(writer, self.password.encode())
        os.close(writer)
        command = [str(folder / "initdb"), f"--username={USER}", f"--pwfile=/dev/fd/{reader}", "--auth=scram-sha-256"]
        command += ["--encoding=UTF8", "--locale=C"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, pass_fds=[reader], **options)
        except PermissionError:
            raise _out_of_reach(folder) from None
        finally:
            os.close(reader)
        if done.returncode != 0:
            raise SetupError(f"Could not create a database in {self.data_dir}. Mend what initdb says:\n{done.stderr}")
        draft.rename(self._cluster)

    def _is_ready(self, pid: int) -> bool:
        # As pg_ctl does: the first line of this file is the pid, and the eighth is the status.
        try:
            lines = (self._cluster / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        return len(lines) >= 8 and lines[0] == str(pid) and lines[7].strip() == "ready"


def _postgres_options(cluster: Path) -> dict[str, Any]:
    """How to run a Postgres program on `cluster`. Postgres refuses root, so for root it runs as `nobody`."""
    env = {"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(cluster)}
    if os.geteuid() != 0:
        return {"cwd": cluster, "env": env}
    # `nobody` may be unable to pass through the folders above the cluster, which are not ours to open up. The process
    # enters the cluster while it is still root, and this name leads there without passing through them.
    if Path("/proc/self/cwd").exists():
        env["PGDATA"] = "/proc/self/cwd"
    nobody = pwd.getpwnam("nobody")
    return {"cwd": cluster, "env": env, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _out_of_reach(folder: Path) -> SetupError:
    return SetupError(
        f"Not permitted to run the programs in {folder} (for root, Postgres runs as the user nobody). "
        "Set THREADLINE_CACHE_DIR or THREADLINE_POSTGRES_BIN to a folder that every user can read."
    )
