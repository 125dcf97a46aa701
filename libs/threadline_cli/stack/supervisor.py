"""NATS, Postgres and the services of one app, kept running as child processes."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from threadline.errors import SetupError
from threadline_cli.stack import home
from threadline_cli.stack.changes import Changes
from threadline_cli.stack.environment import SERVICES, drain_seconds, environment_for, read_environment
from threadline_cli.stack.gateway_address import GatewayAddress
from threadline_cli.stack.given_nats import require_reachable
from threadline_cli.stack.members import Member, Replica, ServerMember
from threadline_cli.stack.servers import NatsServer, PostgresServer, Server
from threadline_cli.stack.service_process import ServiceProcess
from threadline_cli.stack.waiting import wait_until

READY_SECONDS = 120
TEND_SECONDS = 0.1
WATCH_SECONDS = 0.3
EXIT_SECONDS = 5  # After its time to drain, before SIGKILL.


def print_line(source: str, line: str) -> None:
    # A reader that has gone, as after `| head`, must not stop the stack from draining its services' pipes.
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.write(f"{source:<9} | {line}\n")


class LocalStack:
    """The stack for the app in `directory`. As a context manager it is ready on entry and gone on exit.

        with LocalStack("shop", replicas={"agent": 2}) as stack:
            stack.kill("agent")     # SIGKILL. Another takes its place.
            stack.wait_ready()

    `port` is the gateway's: 0 takes a free one, and None the one in the settings. `replicas` is 1 for a service that
    it leaves out. `env` overrides this process's environment. `log` gets each line with its source, which is a
    service's name or "stack". In methods, `name` is a service's name, "nats" or "postgres".
    """

    nats_url: str
    database_url: str
    gateway_url: str
    namespace: str

    def __init__(
        self,
        directory: Path | str,
        *,
        data: Path | str | None = None,
        port: int | None = 0,
        replicas: Mapping[str, int] | None = None,
        env: Mapping[str, str] | None = None,
        reload: bool = False,
        log: Callable[[str, str], None] = print_line,
    ) -> None:
        self.directory = Path(directory).resolve()
        self.data = Path(data or self.directory / home.HOME).resolve()
        self._port = port
        self._counts = dict.fromkeys(SERVICES, 1) | dict(replicas or {})
        if set(self._counts) != set(SERVICES) or self._counts["gateway"] < 1:
            raise SetupError(f"`replicas` takes the names {', '.join(SERVICES)}, and needs at least one gateway.")
        self._env = dict(env or {})
        self._reload = reload
        self._log = log
        self._report = functools.partial(log, "stack")
        self._servers: list[ServerMember] = []
        self._replicas: list[Replica] = []
        self._gateways: list[GatewayAddress] = []
        self._lock = threading.RLock()  # Members change only under it.
        self._cleanup = contextlib.ExitStack()
        self._stopping = threading.Event()
        self._has_been_ready = False
        self._reloading = False
        self._reported_failures: set[str] = set()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Returns when a run could complete. If it raises, nothing is left running."""
        try:
            self._start()
            self.wait_ready()
        except BaseException:
            self.stop()
            raise
        self._has_been_ready = True

    def stop(self) -> None:
        """Lets the services drain, then stops the servers. If it is interrupted, the services are killed."""
        self._cleanup.close()

    def wait_ready(self, seconds: float = READY_SECONDS) -> None:
        """Waits until every member that is wanted runs, and the gateways can reach a replica of each."""
        is_settled = wait_until(lambda: self._failures() or not self._why_not_ready(), seconds)
        if failures := self._failures():
            raise SetupError(failures[0])
        self._show_output()
        if not is_settled:
            raise SetupError(
                f"The stack was not ready in {seconds:g} s: {self._why_not_ready()}. See what its services printed."
            )

    @property
    def gateway_urls(self) -> list[str]:
        """One for each replica. The first is `gateway_url`."""
        return [gateway.url for gateway in self._gateways]

    def pids(self, name: str) -> list[int]:
        with self._lock:
            return [pid for member in self._named(name) if (pid := member.pid)]

    def kill(self, name: str, replica: int = 0, *, restart: bool = True) -> int | None:
        """Sends SIGKILL and returns the pid that it ended. With `restart=False` it is down until `start_service`."""
        with self._lock:
            member = self._named(name)[replica]
            pid = member.pid
            self._show_output()  # What a young process has held back would die with it.
            member.kill()
            member.wanted = restart
            return pid

    def stop_service(self, name: str, replica: int | None = None) -> None:
        """Stops one replica, or all, gracefully, until `start_service`."""
        with self._lock:
            for member in self._named(name, replica):
                member.wanted = False
                member.stop()

    def start_service(self, name: str, replica: int | None = None) -> None:
        """Starts one replica, or all, if they are down. `wait_ready` waits for them."""
        with self._lock:
            for member in self._named(name, replica):
                member.wanted = True
                member.forgive()
                member.tend()

    def reload(self) -> None:
        """Has every service drain and start afresh, and tries again whatever was left down."""
        with self._lock:
            self._reloading = True
            self._reported_failures.clear()
            for member in self._members:
                member.forgive()
            for replica in self._replicas:
                replica.drain()

    def _start(self) -> None:
        self._servers, self._replicas, self._has_been_ready = [], [], False
        self._stopping.clear()
        self._cleanup.enter_context(home.claim(self.directory, self.data))
        changes = Changes(self.directory, self.data) if self._reload else None
        env = read_environment(self.directory, self._env)
        grace = drain_seconds(env) + EXIT_SECONDS
        self._gateways = [GatewayAddress.choose(0 if n else self._port, env) for n in range(self._counts["gateway"])]
        self.gateway_url = self._gateways[0].url
        self.namespace = env.get("THREADLINE_NAMESPACE") or "threadline"
        if given_nats := env.get("THREADLINE_NATS_URL"):
            require_reachable(given_nats, env)
        self.nats_url = given_nats or self._start_server(NatsServer)
        self.database_url = env.get("THREADLINE_DATABASE_URL") or self._start_server(PostgresServer)
        home.announce(
            self.directory,
            nats_url=self.nats_url,
            database_url=self.database_url,
            gateway_url=self.gateway_url,
            namespace=self.namespace,
        )
        for service, count in self._counts.items():
            for n in range(count):
                self._replicas.append(
                    Replica(service, functools.partial(self._launch, service, n), grace, self._report)
                )
        supervisor = threading.Thread(target=self._supervise, args=[changes], name="supervisor", daemon=True)
        supervisor.start()
        self._cleanup.callback(self._stop_services, supervisor)

    def _start_server(self, kind: type[Server]) -> str:
        server = self._cleanup.enter_context(kind(self.data / kind.name))
        self._servers.append(ServerMember(server, self._report))
        return server.url

    def _launch(self, service: str, n: int) -> ServiceProcess:
        env = read_environment(self.directory, self._env)  # Afresh, since a reload may be for a change to .env.
        env["THREADLINE_NATS_URL"] = self.nats_url
        env["THREADLINE_DATABASE_URL"] = self.database_url
        env["THREADLINE_NAMESPACE"] = self.namespace
        if service == "gateway":
            env["THREADLINE_HOST"] = self._gateways[n].host
            env["THREADLINE_PORT"] = str(self._gateways[n].port)
        show = functools.partial(self._log, service)
        return ServiceProcess(service, self.directory, environment_for(service, env), show)

    def _stop_services(self, supervisor: threading.Thread) -> None:
        self._stopping.set()
        try:
            supervisor.join()
            # After a failed start, a service may be stuck in the very code that failed, and has no work to finish.
            if self._has_been_ready:
                for replica in self._replicas:
                    replica.drain()
                for replica in self._replicas:
                    replica.stop()
        finally:
            for replica in self._replicas:
                replica.kill()

    def _supervise(self, changes: Changes | None) -> None:
        watch_at = 0.0
        while not self._stopping.is_set():
            with self._lock:
                for member in self._members:
                    member.tend()
            if self._has_been_ready:
                self._report_outcomes()
                if changes and time.monotonic() >= watch_at:
                    if changed := changes.poll():
                        self._report(f"{changed[0].relative_to(self.directory)} changed. Reloading.")
                        self.reload()
                    watch_at = time.monotonic() + WATCH_SECONDS
            self._stopping.wait(TEND_SECONDS)

    def _report_outcomes(self) -> None:
        """During `start` a failure is raised instead."""
        for failure in self._failures():
            # Services that trip over the same mistake end with the same words, whatever each logged before them.
            if (last_line := failure.splitlines()[-1]) not in self._reported_failures:
                self._reported_failures.add(last_line)
                for line in failure.splitlines():
                    self._report(line)
                if self._reload:
                    self._report("Waiting for a change to the app's files.")
        if self._reloading and not self._failures() and not self._why_not_ready():
            self._reloading = False
            self._show_output()
            self._report("Reloaded.")

    def _failures(self) -> list[str]:
        return [failure for member in self._members if (failure := member.failure)]

    def _why_not_ready(self) -> str | None:
        with self._lock:
            if down := [member.name for member in self._members if member.wanted and not member.pid]:
                return f"{down[0]} is not running"
            gateways = [at for at, member in zip(self._gateways, self._named("gateway"), strict=True) if member.wanted]
            expected = {member.name for member in self._members if member.wanted}
        return next(filter(None, (gateway.why_not_ready(expected) for gateway in gateways)), None)

    def _show_output(self) -> None:
        with self._lock:
            for replica in self._replicas:
                replica.show_output()

    @property
    def _members(self) -> list[Member]:
        return [*self._servers, *self._replicas]

    def _named(self, name: str, replica: int | None = None) -> list[Member]:
        members = [member for member in self._members if member.name == name]
        if not members:
            known = ", ".join(dict.fromkeys(member.name for member in self._members))
            raise SetupError(f"This stack runs no {name!r}. It runs: {known}.")
        return members if replica is None else [members[replica]]
