"""No Docker engine is needed: Compose itself reads the file, and what it would run is run as plain processes."""

import json
import re
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from dotenv import dotenv_values

from tests.deploy.host import REPOSITORY, SETTINGS, USERS, Host, compose_config
from tests.stack.dev_process import PATIENCE, ask, call_the_named_tool, write_app
from tests.support.provider import ScriptedProvider
from threadline_cli.stack.environment import SERVICES
from threadline_gateway.policy import Policy


@pytest.fixture(scope="module")
def containers():
    done = compose_config(SETTINGS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_compose_refuses_to_start_without_a_gateway_key():
    done = compose_config({name: value for name, value in SETTINGS.items() if name != "THREADLINE_API_KEY"})
    assert done.returncode != 0
    assert "THREADLINE_API_KEY" in done.stderr


def test_each_service_has_a_container_that_is_not_root(containers):
    assert set(containers) == {*SERVICES, "nats", "postgres", "operator"}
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
    assert holding("THREADLINE_DATABASE_URL") == {"memory", "projector", "gateway", "operator"}
    assert holding('"type": "volume"') == {"nats", "postgres"}
    for user in USERS:
        assert holding(f"1{user}secret") == {"nats", user} - {"client"}


def test_every_setting_of_whom_to_let_in_reaches_the_gateway(containers):
    assert {f"THREADLINE_{name.upper()}" for name in Policy.model_fields} <= containers["gateway"]["environment"].keys()


def test_one_command_makes_every_password_and_keeps_those_that_exist(tmp_path):
    assert "Run deploy/passwords" in compose_config({"THREADLINE_API_KEY": "key"}).stderr
    subprocess.run([REPOSITORY / "deploy" / "passwords", file := tmp_path / ".env"], check=True)
    made = dotenv_values(file)
    assert file.stat().st_mode & 0o077 == 0
    assert len(set(made.values())) == len(USERS) + 2 and {len(each) for each in made.values()} == {48}
    assert compose_config({**made, "THREADLINE_API_KEY": "key"}).returncode == 0

    file.write_text("NATS_LLM_PASSWORD=mine")
    subprocess.run([REPOSITORY / "deploy" / "passwords", file], check=True)
    assert dotenv_values(file).keys() == made.keys() and dotenv_values(file)["NATS_LLM_PASSWORD"] == "mine"


def test_the_build_context_has_all_that_the_dockerfile_copies():
    admitted = re.findall(r"^!(.+)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    copies = re.findall(r"^COPY (?!--from)(?:--\S+ )?(.+) \S+$", (REPOSITORY / "deploy/Dockerfile").read_text(), re.M)
    assert sorted(" ".join(copies).split()) == sorted(admitted)
    assert all((REPOSITORY / source).exists() for source in admitted)


def test_the_containers_commands_and_environments_make_a_working_stack(containers, tmp_path):
    with ExitStack() as running:
        app = write_app(tmp_path / "app", running.enter_context(ScriptedProvider(call_the_named_tool)))
        host = Host(tmp_path, app, containers, running)
        host.up()
        assert ask(host.gateway_url, "greet", key="gateway-secret") == "hello"
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            ask(host.gateway_url, "greet")

        for name in SERVICES:
            host.processes[name].stop(PATIENCE)
            assert host.processes[name].exit_code == 0, name
        assert not host.is_healthy("agent")
        assert host.violations() == []
