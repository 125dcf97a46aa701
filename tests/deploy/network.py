"""Containers as plain processes, each with a loopback address and folders of its own, so that replicas can be alike."""

import fnmatch
import os
import re
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from tests.deploy.host import REPOSITORY, create_database
from tests.stack.dev_process import PATIENCE
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.programs import conda
from threadline_cli.stack.servers import PostgresServer
from threadline_cli.stack.waiting import wait_until

PORTS = ("4222", "6222", "8222", "8000", "8080", "8700", "9464")
DOCKERS_DNS = "127.0.0.11"
CONFIGS = {"nats-server": ("/etc/nats", "nats*.conf"), "nginx": ("/etc/nginx", "nginx.conf")}
http = httpx.Client(trust_env=False, timeout=PATIENCE)


@dataclass
class Container:
    service: str
    host: str
    """The name by which others reach it. Replicas may share one."""
    command: list
    env: dict
    mounts: dict = field(default_factory=dict)
    stop_signal: int = signal.SIGTERM


class Network:
    def __init__(self, folder, containers, exits):
        self.folder, self.containers, self._exits = folder, containers, exits
        self.processes = {}
        self.configs = {file.name: file.read_text() for file in (REPOSITORY / "deploy").glob("*.conf")}
        self._addresses = {name: f"127.0.1.{number}" for number, name in enumerate(containers, 1)}
        [database] = self.replicas("postgres")
        self._addresses[database] = "127.0.0.1"
        self.start_postgres("postgres")
        self._ports = {}
        for port in PORTS:
            self._ports[port] = next(str(new) for new in iter(free_port, None) if str(new) not in self._ports.values())
        self._dns = exits.enter_context(socketserver.UDPServer(("127.0.0.1", 0), self._answer_dns))
        threading.Thread(target=self._dns.serve_forever, args=[0.05], daemon=True).start()
        exits.callback(self._dns.shutdown)

    def start_postgres(self, folder):
        self.postgres = self._exits.enter_context(PostgresServer(self.folder / folder))
        create_database(self.postgres, **self.containers[self.replicas("postgres")[0]].env)

    def replicas(self, *services):
        return [name for name, each in self.containers.items() if each.service in services]

    def running(self, service):
        return [name for name in self.replicas(service) if name in self.processes and self.is_running(name)]

    def is_running(self, name):
        return self.processes[name].exit_code is None

    def address(self, name, port):
        return f"{self._addresses[name]}:{self.postgres.port if int(port) == 5432 else self._ports[str(port)]}"

    def start(self, *names):
        for name in names:
            container = self.containers[name]
            (self.folder / name / "tmp").mkdir(parents=True, exist_ok=True)
            if config := CONFIGS.get(container.command[0]):
                for file in fnmatch.filter(self.configs, config[1]):
                    (self.folder / name / file).write_text(self.local(name, self.configs[file]))
            with (self.folder / name / "log").open("wb") as log:
                command, options = self._invocation(name, container.command)
                self.processes[name] = Child(command, container.stop_signal, stdout=log, stderr=log, **options)
            self._exits.callback(self.processes[name].kill)

    def run(self, name, *command, **options):
        """As `docker exec`."""
        command, its_options = self._invocation(name, command)
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **its_options, **options)

    def passes(self, name, *command):
        if command[0] != "wget":
            return self.run(name, *command).returncode == 0
        try:  # The images have wget, and this machine may not.
            return http.get(self.local(name, command[-1])).is_success
        except httpx.TransportError:
            return False

    def wait_for(self, name, condition):
        wait_until(lambda: not self.is_running(name) or condition(), PATIENCE)
        assert self.is_running(name) and condition(), self.log(name)

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def violations(self):
        return [line for name in self.processes for line in self.log(name).splitlines() if "Violation" in line]

    def stream_replicas(self):
        """How many nodes have each stream."""
        node = next(name for name, each in self.containers.items() if each.command[:1] == ["nats-server"])
        report = http.get(f"http://{self.address(node, 8222)}/jsz", params={"streams": 1, "config": 1}).json()
        streams = [each for account in report["account_details"] for each in account.get("stream_detail", ())]
        return {each["name"]: each["config"]["num_replicas"] for each in streams}

    def local(self, name, text):
        own, address = self.folder / name, self._addresses[name]
        exchanges = {
            **{
                f"{before}{container.host}:{port}": before + self.address(other, port)
                for other, container in self.containers.items()
                for before in ("@", "//")
                for port in (*PORTS, "5432")
            },
            **self._ports,
            "5432": self.postgres.port,
            "port: 4222": f"listen: {self.address(name, 4222)}",
            DOCKERS_DNS: f"127.0.0.1:{self._dns.server_address[1]}",
            "0.0.0.0": address,
            "127.0.0.1": address,
            "/data": own / "data",
            "/tmp": own / "tmp",
            **{folder: own for folder, _ in CONFIGS.values()},
            **self.containers[name].mounts,
        }
        pattern = "|".join(rf"{'(?<![0-9a-f])' * each.isdigit()}{re.escape(each)}\b" for each in exchanges)
        text = re.sub(pattern, lambda found: str(exchanges[found[0]]), text)
        assert not re.search(r"://(\S+@)?[a-z][\w.-]*:\d+(?![\w@])", text), f"No container has the host in {text}"
        return text

    def _invocation(self, name, command):
        container = self.containers[name]
        env = {key: self.local(name, value) for key, value in container.env.items()}
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(programs.postgres_bin()), os.defpath])
        options = {"cwd": container.mounts.get("/app", self.folder), "env": env}
        return [*_program(command[0]), *(self.local(name, word) for word in command[1:])], options

    def _answer_dns(self, request, client, server):
        """As Docker's does: with the address of each running replica."""
        query, udp = request[0], request[1]
        question = query[12 : query.index(0, 12) + 5]
        found = self.running(question[1 : 1 + question[0]].decode())
        head = query[:2] + struct.pack("!5H", 0x8180, 1, len(found), 0, 0)
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 1, 4)
        udp.sendto(head + question + b"".join(record + socket.inet_aton(self._addresses[x]) for x in found), client)


def _program(name):
    match name:
        case "threadline":  # In the form that the tests start quickly. test_compose.py runs the installed command.
            return [sys.executable, "-P", "-m", "threadline_cli"]
        case "nats-server":
            return [programs.nats_server()]
        case "nginx":  # Root would turn to an account that this machine may not have.
            as_root = ["-g", "user root;"] if os.geteuid() == 0 else []
            return [conda.installed("nginx", "nginx >=1.28") / "sbin" / "nginx", *as_root]
    return [name]
