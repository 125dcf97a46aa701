"""The steps of docs/operations.md, on the clustered Compose file's containers as plain processes."""

import json
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.deploy.engine import Engine
from tests.deploy.host import REPOSITORY, SETTINGS, compose_config
from tests.deploy.network import http
from tests.stack.dev_process import PATIENCE, ask, call_the_named_tool
from tests.support.provider import ScriptedProvider
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.waiting import wait_until

NODES = ("nats-1", "nats-2-1", "nats-3-1")
FIRST, SECOND = ([f"{service}-{number}" for service in SERVICES] for number in (1, 2))
MANUAL = (REPOSITORY / "docs" / "operations.md").read_text()
OPERATOR = "docker compose run --rm -T operator"
pytestmark = pytest.mark.timeout(900)


class Site:
    def __init__(self, engine):
        self.engine, self.network = engine, engine.network
        self.url = f"http://{self.network.address('proxy-1', 8080)}"
        self.key = self.operate("keys", "create", "shop", "--role", "admin").strip()

    def follow(self, step):
        """One line of the manual."""
        assert step in MANUAL
        service, command = re.fullmatch(r"docker compose (?:run --rm|exec) -T (\w+) (.+)", step).groups()
        if service == "postgres":  # In its container, Postgres trusts its own socket.
            port, password = self.network.postgres.port, SETTINGS["POSTGRES_PASSWORD"]
            command = f"PGHOST=localhost PGPORT={port} PGPASSWORD={password} {command}"
        done = self.network.run(f"{service}-1", "sh", "-c", command)
        assert done.returncode == 0, done.stdout + done.stderr

    def operate(self, *arguments):
        done = self.network.run("operator-1", "threadline", *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def call(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.key}"}
        return (
            http.request(method, f"{self.url}/v1/{path}", json=body or None, headers=headers).raise_for_status().json()
        )

    def lose(self, *, postgres):
        for name in (*NODES, *FIRST):
            self.network.processes[name].kill()
        for node in NODES:
            shutil.rmtree(self.network.folder / node / "data")
        if postgres:
            self.network.postgres.kill()
            self.network.start_postgres(f"postgres-{self.user}")

    def start(self):
        self.engine.start(*NODES)
        self.engine.start(*FIRST)
        self.network.wait_for("proxy-1", lambda: http.get(f"{self.url}/readyz").is_success)

    def has_everything(self, *, is_paused):
        assert self.call("GET", f"threads/done-{self.user}/runs/r")["output"] == "large"
        assert self.call("GET", f"memory/user/{self.user}/entries/size")["value"] == "large"
        thread = f"threads/open-{self.user}"
        assert any(each["kind"] == "paused" for each in self.call("GET", f"{thread}/runs/r")["waiting"]) == is_paused
        if is_paused:
            self.follow(f"{OPERATOR} threadline waiting")
            self.call("POST", f"{thread}/runs/r/resume")
        [item] = [each for each in self.call("GET", f"{thread}/runs/r")["waiting"] if each["kind"] == "approval"]
        self.call("POST", f"{thread}/answers/{item['id']}", approve=True)
        assert self.call("GET", f"{thread}/runs/r?wait=60")["output"] == "refunded"
        self.follow(f"{OPERATOR} threadline verify")
        assert set(self.network.stream_replicas().values()) == {3}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with ExitStack() as exits:
        provider = exits.enter_context(ScriptedProvider(call_the_named_tool))
        app = shutil.copytree(REPOSITORY / "tests/deploy/app", folder / "app")
        (app / "threadline.yaml").write_text(
            f"default_model: generic.scripted\ngeneric: {{base_url: '{provider.base_url}'}}\n"
        )
        done = compose_config(SETTINGS | {"THREADLINE_APP": str(app)}, "deploy/compose.cluster.yml")
        engine = Engine(folder, exits)
        engine.left_out = set(SECOND)
        engine.up(json.loads(done.stdout)["services"])
        yield Site(engine)


@pytest.fixture
def site(cluster):
    """With a new user, who has a memory, a run that has ended and one that waits."""
    user = cluster.user = secrets.token_hex(4)
    for thread, tool in ("done", "note"), ("open", "refund"):
        cluster.call("POST", "runs", agent="clerk", input=tool, thread=f"{thread}-{user}", id="r", user=user, wait=60)
    assert wait_until(lambda: http.get(f"{cluster.url}/readyz").json()["projector_lag"] == 0, PATIENCE)
    return cluster


def test_each_node_in_turn_is_stopped_and_comes_back_with_an_empty_disk(site):
    site.engine.start(*SECOND)
    for node in NODES:
        site.network.processes[node].stop(40)
        assert site.network.processes[node].exit_code == 0
        shutil.rmtree(site.network.folder / node / "data")
        site.engine.start(node)
    site.has_everything(is_paused=False)
    for name in SECOND:
        site.network.processes[name].stop(PATIENCE)


def test_a_lost_log_comes_back_from_postgres(site):
    site.lose(postgres=False)
    site.start()
    metrics = f"http://{site.network.address('projector-1', 9464)}/metrics"
    assert wait_until(lambda: "threadline_projector_halted 1.0" in http.get(metrics).text, PATIENCE)
    site.follow(f"{OPERATOR} threadline restore")
    site.has_everything(is_paused=True)


def test_everything_comes_back_from_an_export(site):
    site.follow(f"{OPERATOR} threadline export --all > backup.jsonl")
    site.lose(postgres=True)
    site.start()
    site.follow(f"{OPERATOR} threadline import - < backup.jsonl")
    site.has_everything(is_paused=True)


def test_everything_comes_back_from_a_dump(site):
    site.follow("docker compose exec -T postgres pg_dump -U threadline -Fc threadline > backup.dump")
    site.lose(postgres=True)
    site.follow("docker compose exec -T postgres pg_restore -U threadline -d threadline < backup.dump")
    site.start()
    site.follow(f"{OPERATOR} threadline restore")
    site.has_everything(is_paused=True)


def test_a_second_namespace_has_streams_and_threads_of_its_own(site):
    network, arguments = site.network, ["deploy/nats_users.py", "--namespace", "threadline", "--namespace", "second"]
    assert " ".join(arguments) in MANUAL
    users = subprocess.run([sys.executable, *arguments], cwd=REPOSITORY, capture_output=True, text=True, check=True)
    network.configs["nats-users.conf"] = users.stdout
    for node in NODES:
        network.processes[node].kill()
        site.engine.start(node)
    for name in SECOND:
        its = network.containers[name]
        network.containers[name] = replace(its, env=its.env | {"THREADLINE_NAMESPACE": "second"})
    site.engine.start(*SECOND)
    at_start = network.violations()  # Services that come before the agent try to create the streams.

    first_url, second_url = (f"http://{network.address(name, 8700)}" for name in network.replicas("gateway"))
    assert ask(second_url, "note", key="gateway-secret", user="bob", thread="new", id="r") == "large"
    for url, thread in (first_url, "new"), (second_url, f"done-{site.user}"):
        headers = {"Authorization": "Bearer gateway-secret"}
        assert http.get(f"{url}/v1/threads/{thread}/runs/r", headers=headers).status_code == 404
    assert network.stream_replicas()["second_LOG"] == 3
    site.url = first_url
    site.has_everything(is_paused=False)
    assert network.violations() == at_start
