"""No Docker engine is needed: Compose itself reads the file, and what it would run is run as plain processes."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.stack.dev_process import PATIENCE, ask, call_the_named_tool, write_app
from tests.support.provider import ScriptedProvider
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.programs import conda
from threadline_cli.stack.servers import PostgresServer
from threadline_cli.stack.waiting import wait_until

REPOSITORY = Path(__file__).parents[2]
SETTINGS = {"THREADLINE_API_KEY": "gateway-secret", "OPENAI_API_KEY": "provider-secret", "NATS_PASSWORD": "12ab34"}


def compose_config(settings):
    compose = conda.installed("docker-compose", "docker-compose >=2.24") / "bin" / "docker-compose"
    command = [compose, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=REPOSITORY, env=settings, capture_output=True, text=True)


@pytest.fixture(scope="module")
def containers():
    done = compose_config(SETTINGS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_compose_refuses_to_start_without_a_gateway_key():
    done = compose_config({})
    assert done.returncode != 0
    assert "THREADLINE_API_KEY" in done.stderr


def test_each_service_has_a_container_that_is_not_root(containers):
    assert set(containers) == {*SERVICES, "nats", "postgres"}
    stages = re.split(r"^FROM \S+ AS (\w+)$", (REPOSITORY / "deploy" / "Dockerfile").read_text(), flags=re.MULTILINE)
    instructions = dict(zip(stages[1::2], stages[2::2], strict=True))
    for container in containers.values():
        user = container.get("user") or re.findall(r"USER (\w+)", instructions[container["build"]["target"]])[-1]
        assert user not in ("root", "0")


def test_secrets_ports_and_volumes_are_only_where_they_belong(containers):
    def holding(text):
        return {name for name, container in containers.items() if text in json.dumps(container)}

    assert holding("provider-secret") == {"llm"}
    assert holding("gateway-secret") == holding('"ports"') == {"gateway"}
    assert holding("THREADLINE_DATABASE_URL") == {"memory", "projector", "gateway"}
    assert holding('"type": "volume"') == {"nats", "postgres"}


def test_the_build_context_has_all_that_the_dockerfile_copies():
    admitted = re.findall(r"^!(.+)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    copies = re.findall(r"^COPY (?!--from)(?:--\S+ )?(.+) \S+$", (REPOSITORY / "deploy/Dockerfile").read_text(), re.M)
    assert sorted(" ".join(copies).split()) == sorted(admitted)
    assert all((REPOSITORY / source).exists() for source in admitted)


class Host:
    """Runs a container's command and health check here, with its paths and addresses exchanged for local ones."""

    def __init__(self, folder, app, postgres):
        self.app = app
        self.gateway_port, nats_port, monitor_port = free_port(), free_port(), free_port()
        self.exchanges = {
            "nats:4222": f"127.0.0.1:{nats_port}",
            "port: 4222": f"listen: 127.0.0.1:{nats_port}",
            "8222": monitor_port,
            "postgres:5432": f"127.0.0.1:{postgres.port}",
            "5432": postgres.port,
            "0.0.0.0": "127.0.0.1",
            "9464": 0,
            "8700": self.gateway_port,
            "/threadline.conf": folder / "nats.conf",
            "/data": folder / "nats",
            "/app": app,
            "nats-server": programs.nats_server(),
        }
        (folder / "nats.conf").write_text(self.local((REPOSITORY / "deploy" / "nats.conf").read_text()))
        self.path = os.pathsep.join([str(Path(sys.executable).parent), str(programs.postgres_bin()), os.defpath])

    def local(self, text):
        return re.sub("|".join(map(re.escape, self.exchanges)), lambda found: str(self.exchanges[found[0]]), text)

    def options(self, container):
        env = {name: self.local(value) for name, value in container["environment"].items() if value is not None}
        return {"cwd": self.app, "env": {**env, "PATH": self.path}}

    def start(self, container):
        return Child([self.local(word) for word in container["command"]], **self.options(container))

    def is_healthy(self, container):
        form, *command = map(self.local, container["healthcheck"]["test"])
        assert form == "CMD"
        if command[0] != "wget":
            return subprocess.run(command, **self.options(container)).returncode == 0
        try:  # The image has wget, and this machine may not.
            return httpx.get(command[-1], trust_env=False).is_success
        except httpx.TransportError:
            return False


def create_database(postgres, POSTGRES_USER, POSTGRES_PASSWORD, POSTGRES_DB):
    """What the Postgres image does with its environment."""
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {POSTGRES_DB} OWNER {POSTGRES_USER}")
        admin.execute(f"ALTER ROLE {POSTGRES_USER} PASSWORD '{POSTGRES_PASSWORD}'")


def test_the_containers_commands_and_environments_make_a_working_stack(containers, tmp_path):
    with ExitStack() as running:
        app = write_app(tmp_path / "app", running.enter_context(ScriptedProvider(call_the_named_tool)))
        postgres = running.enter_context(PostgresServer(tmp_path / "postgres"))
        create_database(postgres, **containers["postgres"]["environment"])
        host = Host(tmp_path, app, postgres)
        processes = {}
        for names in (["nats"], SERVICES):
            for name in names:
                assert all(host.is_healthy(containers[needed]) for needed in containers[name].get("depends_on", ()))
                processes[name] = host.start(containers[name])
                running.callback(processes[name].kill)
            for name in names:
                assert wait_until(lambda name=name: host.is_healthy(containers[name]), PATIENCE), name

        gateway_url = f"http://127.0.0.1:{host.gateway_port}"
        assert ask(gateway_url, "greet", key="gateway-secret") == "hello"
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            ask(gateway_url, "greet")

        for name in SERVICES:
            processes[name].stop(PATIENCE)
            assert processes[name].exit_code == 0, name
        assert not host.is_healthy(containers["agent"])
