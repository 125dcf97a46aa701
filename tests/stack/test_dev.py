import signal
import socket
import stat
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from tests.stack.dev_process import APP, PATIENCE, Dev, call_the_named_tool, write_app
from tests.support.provider import ScriptedProvider
from threadline_cli.stack.reaper import is_alive
from threadline_cli.stack.waiting import wait_until


@pytest.fixture
def provider():
    with ScriptedProvider(call_the_named_tool) as provider:
        yield provider


@pytest.fixture
def app(tmp_path, provider):
    return write_app(tmp_path / "my app", provider)


@pytest.fixture
def shared_servers(nats_url, database_url, namespace):
    return {
        "THREADLINE_NATS_URL": nats_url,
        "THREADLINE_DATABASE_URL": database_url,
        "THREADLINE_NAMESPACE": namespace,
    }


@pytest.mark.cold
def test_dev_serves_runs_keeps_secrets_and_leaves_nothing_when_stopped(app, tmp_path):
    (app / ".env").write_text("OPENAI_API_KEY=provider-secret\nTHREADLINE_API_KEY=gateway-secret\n")
    stack_file = app / ".threadline" / "stack.json"
    with Dev(app, "--data", tmp_path / "elsewhere") as dev:
        dev.wait_ready()
        spawned = psutil.Process(int(dev.ask("spawn", key="gateway-secret")))
        stack, processes = dev.stack, dev.descendants()
        assert stack["pid"] == dev.process.pid
        assert stat.S_IMODE(stack_file.stat().st_mode) == 0o600
        assert (tmp_path / "elsewhere" / "nats").is_dir()
        services = {child.cmdline()[-2]: child for child in processes if "serve" in child.cmdline()}
        assert [name for name, child in services.items() if "provider-secret" in child.environ().values()] == ["llm"]

        dev.process.send_signal(signal.SIGINT)
        assert dev.process.wait(PATIENCE) == 0
        assert wait_until(lambda: not any(map(is_alive, [*processes, spawned])), PATIENCE)
        assert not stack_file.exists()
        passwords = [urlsplit(stack[name]).password for name in ("nats_url", "database_url")]
        assert not any(secret in dev.output for secret in [*passwords, "provider-secret", "gateway-secret"])


def test_a_killed_dev_leaves_no_process_and_the_next_one_has_its_data(app, provider):
    with Dev(app) as dev:
        dev.wait_ready()
        spawned = psutil.Process(int(dev.ask("spawn", thread="kept")))
        processes = dev.descendants()
        dev.process.kill()
    with Dev(app) as dev:
        dev.wait_ready()
        assert dev.ask("greet", thread="kept") == "hello"
        assert wait_until(lambda: not any(map(is_alive, [*processes, spawned])), PATIENCE)
    assert str(spawned.pid) in [message["content"] for message in provider.requests[-1]["messages"]]


def test_an_edit_takes_effect_and_a_bad_one_is_shown_once_and_waited_out(app, shared_servers):
    with Dev(app, env=shared_servers) as dev:
        dev.wait_ready()
        assert dev.stack["nats_url"] == shared_servers["THREADLINE_NATS_URL"]
        assert not {"nats-server", "postgres"} & {process.name() for process in dev.descendants()}
        assert dev.ask("greet") == "hello"

        (app / "app.py").write_text("def broken(:\n")
        dev.wait_for("Waiting for a change")
        assert wait_until(lambda: not any({"agent", "tools"} & set(command) for command in commands(dev)), PATIENCE)

        (app / "app.py").write_text(APP.replace("hello", "howdy"))
        dev.wait_for("Reloaded")
        assert dev.ask("greet") == "howdy"
        assert dev.output.count("app.py, line 1") == 1
        assert "Restarting" not in dev.output


def commands(dev):
    return [process.as_dict(["cmdline"])["cmdline"] or [] for process in dev.descendants() if is_alive(process)]


def test_a_bad_file_at_the_start_is_shown_once_without_a_traceback(app, shared_servers):
    (app / "threadline.yaml").write_text("agents:\n  clock:\n    instrution: Tell the time.\n")
    with Dev(app, env=shared_servers) as dev:
        assert dev.process.wait(PATIENCE) == 2
        assert dev.output.count("threadline.yaml, line 3") == 1
        assert "Traceback" not in dev.output
    assert not (app / ".threadline" / "stack.json").exists()


def test_a_second_dev_on_the_same_data_or_folder_is_refused_and_harms_nothing(app, tmp_path, shared_servers):
    with Dev(app, env=shared_servers) as first:
        first.wait_ready()
        for folder, data in [(tmp_path, app / ".threadline"), (app, tmp_path / "other")]:
            with Dev(folder, "--data", data) as second:
                assert second.process.wait(PATIENCE) == 2
                assert f"(pid {first.process.pid}) is already using" in second.output
        assert first.ask("greet") == "hello"


def test_a_busy_port_is_named_with_the_way_out(app):
    with socket.create_server(("127.0.0.1", 0)) as taken, Dev(app, "--port", str(taken.getsockname()[1])) as dev:
        assert dev.process.wait(PATIENCE) == 2
        assert f"cannot listen on 127.0.0.1:{taken.getsockname()[1]}" in dev.output
        assert "--port 0" in dev.output


def test_a_nats_that_refuses_the_password_is_reported_without_it(app, nats_url):
    wrong = nats_url.replace(urlsplit(nats_url).password, "wrong-secret")
    with Dev(app, env={"THREADLINE_NATS_URL": wrong}) as dev:
        assert dev.process.wait(PATIENCE) == 5
        assert dev.output.count("Cannot reach NATS") == 1
        assert "wrong-secret" not in dev.output


def test_a_second_ctrl_c_does_not_wait_for_the_drain(app, shared_servers):
    with Dev(app, env=shared_servers | {"THREADLINE_DRAIN_SECONDS": "600"}) as dev:
        dev.wait_ready()
        httpx.post(f"{dev.stack['gateway_url']}/v1/runs", json={"agent": "clerk", "input": "hang"}, trust_env=False)
        dev.wait_for("hanging")
        processes = dev.descendants()
        dev.process.send_signal(signal.SIGINT)
        dev.wait_for("draining", times=5)
        assert dev.process.poll() is None
        dev.process.send_signal(signal.SIGINT)
        assert dev.process.wait(PATIENCE) == 0
        assert wait_until(lambda: not any(map(is_alive, processes)), PATIENCE)
