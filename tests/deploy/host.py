"""Runs what Compose would run as plain processes, with paths and addresses exchanged for local ones."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psycopg
import trustme

from tests.stack.dev_process import PATIENCE
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.programs import conda
from threadline_cli.stack.servers import PostgresServer
from threadline_cli.stack.waiting import wait_until

REPOSITORY = Path(__file__).parents[2]
USERS = (*SERVICES, "client", "operator")
SETTINGS = {
    "THREADLINE_API_KEY": "gateway-secret",
    "OPENAI_API_KEY": "provider-secret",
    "POSTGRES_PASSWORD": "databasesecret",
    **{f"NATS_{user.upper()}_PASSWORD": f"1{user}secret" for user in (*USERS, "route")},
}


def compose_program():
    return conda.installed("docker-compose", "docker-compose >=2.24") / "bin" / "docker-compose"


def compose_config(settings, *more_files):
    compose = compose_program()
    files = [f"--file={file}" for file in ("docker-compose.yml", *more_files)]
    command = [compose, *files, "--env-file", os.devnull, "--profile", "operator", "config", "--format", "json"]
    return subprocess.run(command, cwd=REPOSITORY, env=settings, capture_output=True, text=True)


def containers_with_tls(folder, **settings):
    authority = trustme.CA()
    for side, name in ("server", "127.0.0.1"), ("client", "threadline"):
        (folder / side).mkdir(parents=True)
        issued = authority.issue_cert(name)
        authority.cert_pem.write_to_path(folder / side / "ca.pem")
        issued.cert_chain_pems[0].write_to_path(folder / side / f"{side}.pem")
        issued.private_key_pem.write_to_path(folder / side / f"{side}.key")
    done = compose_config({**SETTINGS, "THREADLINE_TLS": str(folder), **settings}, "deploy/compose.tls.yml")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


class Host:
    def __init__(self, folder, app, containers, exits):
        self.folder, self.app, self.containers, self._exits = folder, app, containers, exits
        self.processes = {}
        gateway_port, self.nats_port = free_port(), free_port()
        self.gateway_url = f"http://127.0.0.1:{gateway_port}"
        self._exchanges = {
            "nats:4222": f"127.0.0.1:{self.nats_port}",
            "port: 4222": f"listen: 127.0.0.1:{self.nats_port}",
            "8222": free_port(),
            "0.0.0.0": "127.0.0.1",
            "9464": 0,
            "8700": gateway_port,
            "/etc/nats": folder,
            "/data": folder / "nats",
            "/app": app,
            "nats-server": programs.nats_server(),
        }
        for file in (REPOSITORY / "deploy").glob("nats*.conf"):
            (folder / file.name).write_text(self._local("nats", file.read_text()))

    def up(self):
        postgres = self._exits.enter_context(PostgresServer(self.folder / "postgres"))
        create_database(postgres, **self.containers["postgres"]["environment"])
        self.use(postgres)
        assert self.is_healthy("postgres")
        started = {"postgres"}
        while waiting := {"nats", *SERVICES} - started:
            ready = {name for name in waiting if started.issuperset(self.containers[name].get("depends_on", ()))}
            self.start(*ready)
            started |= ready

    def use(self, postgres):
        self.postgres = postgres
        self._exchanges |= {"postgres:5432": f"127.0.0.1:{postgres.port}", "5432": postgres.port}

    def start(self, *names):
        assert names
        for name in names:
            command = [self._local(name, word) for word in self.containers[name]["command"]]
            with (self.folder / f"{name}.log").open("ab") as log:
                self.processes[name] = Child(command, stdout=log, stderr=log, **self._options(name))
            self._exits.callback(self.processes[name].kill)
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._await_health, names))

    def _await_health(self, name):
        # A health check is a process, too dear to poll with.
        wait_until(lambda: self.processes[name].exit_code or re.search(r"\bready\b", self.log(name)), PATIENCE)
        assert self.processes[name].exit_code is None, self.log(name)
        assert wait_until(lambda: self.is_healthy(name), PATIENCE), self.log(name)

    def is_healthy(self, name):
        form, *command = (self._local(name, word) for word in self.containers[name]["healthcheck"]["test"])
        assert form == "CMD"
        if command[0] != "wget":
            return self.run(name, *command).returncode == 0
        try:  # The image has wget, and this machine may not.
            return httpx.get(command[-1], trust_env=False).is_success
        except httpx.TransportError:
            return False

    def run(self, name, *command):
        """As `docker compose run`."""
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **self._options(name))

    def url(self, user):
        return f"nats://{user}:{SETTINGS[f'NATS_{user.upper()}_PASSWORD']}@127.0.0.1:{self.nats_port}"

    @property
    def certificates(self):
        """As arguments of `connect`."""
        env = self._options("operator")["env"]
        return {name: env[f"THREADLINE_NATS_{name.upper()}"] for name in ("ca_file", "cert_file", "key_file")}

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def violations(self):
        return [line for line in self.log("nats").splitlines() if "Violation" in line]

    def _local(self, name, text):
        volumes = self.containers[name].get("volumes", ())
        exchanges = {each["target"]: each["source"] for each in volumes} | self._exchanges
        pattern = "|".join(re.escape(each) + r"\b" for each in exchanges)
        return re.sub(pattern, lambda found: str(exchanges[found[0]]), text)

    def _options(self, name):
        given = self.containers[name]["environment"]
        env = {key: self._local(name, value) for key, value in given.items() if value is not None}
        path = os.pathsep.join([str(Path(sys.executable).parent), str(programs.postgres_bin()), os.defpath])
        return {"cwd": self.app, "env": {**env, "PATH": path}}


def create_database(postgres, POSTGRES_USER, POSTGRES_PASSWORD, POSTGRES_DB):
    """What the Postgres image does with its environment."""
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {POSTGRES_DB} OWNER {POSTGRES_USER}")
        admin.execute(f"ALTER ROLE {POSTGRES_USER} PASSWORD '{POSTGRES_PASSWORD}'")
