"""The clustered Compose file, brought up by the demo's own code, with no Docker engine."""

import json
import re
import shutil
import ssl
from contextlib import ExitStack

import httpx
import pytest
import trustme
from websockets.sync.client import connect

import threadline
from examples.demo.containers import containers, run_docker
from examples.demo.story import Story
from tests.deploy.engine import Engine
from tests.deploy.host import REPOSITORY, SETTINGS, USERS, compose_config
from tests.deploy.network import http
from tests.stack.dev_process import PATIENCE
from threadline.errors import SetupError
from threadline.store.subjects import Subjects
from threadline_cli.stack.environment import SERVICES

NODES = {"nats", "nats-2", "nats-3"}
pytestmark = pytest.mark.timeout(300)  # The first test also waits for the stack.


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (app := folder / "app").mkdir()
    shutil.copy(REPOSITORY / "examples/demo/app.py", app)
    with ExitStack() as exits:
        engine = Engine(folder, exits, THREADLINE_LEASE_SECONDS="2", THREADLINE_API_KEY="gateway-secret")
        engine.left_out = {"llm-2", "tools-2", "memory-2", "projector-2"}  # For speed. `make rehearse` starts them.
        with containers(app, print, cluster=True, docker=engine) as stage:
            yield stage, engine.network
            assert engine.network.violations() == []


def test_the_demo_kills_the_container_that_owns_the_run(demo, capsys):
    stage, network = demo
    assert network.stream_replicas() == {stream.name: 3 for stream in Subjects("threadline").streams}
    with threadline.connect(stage.nats_url) as client:
        Story(stage, client).tell()
    told = capsys.readouterr().out
    assert sorted(re.findall(r"✓ .*[Ww]orker,? (agent-\d)", told)) == ["agent-1", "agent-2"]
    assert "✓ The ledger has one row: 17,49.00," in told


def test_the_proxy_shares_requests_passes_streams_and_outlives_a_gateway(demo):
    _, network = demo
    proxy, key = network.address("proxy-1", 8080), {"Authorization": "Bearer gateway-secret"}
    for _ in range(4):
        assert http.get(f"http://{proxy}/v1/agents", headers=key).is_success
    for gateway in network.replicas("gateway"):
        assert 'route="/v1/agents"' in http.get(f"http://{network.address(gateway, 9464)}/metrics").text

    network.processes["gateway-1"].kill()
    for thread in ("a", "b"):
        body = {"agent": "support", "input": "Refund order 1, for 2 dollars.", "thread": thread, "wait": 60}
        assert http.post(f"http://{proxy}/v1/runs", json=body, headers=key).json()["status"] == "waiting"
    following = key | {"Accept": "text/event-stream"}
    with http.stream("GET", f"http://{proxy}/v1/threads/a/events", headers=following, timeout=30) as events:
        assert any("run.queued" in line for line in events.iter_lines())
    with connect(f"ws://{proxy}/v1/ws", additional_headers=key, proxy=None) as socket:
        assert socket.ping().wait(30)


def test_the_manuals_lines_give_the_proxy_tls(demo, tmp_path):
    _, network = demo
    [lines] = re.findall(r"```nginx\n(.*?)```", (REPOSITORY / "docs/security.md").read_text(), re.DOTALL)
    network.configs["nginx.conf"] = re.sub(r"listen .*", lines, network.configs["nginx.conf"])
    network.containers["proxy-1"].mounts["/tls"] = tmp_path
    authority, address = trustme.CA(), network.address("proxy-1", 8080)
    issued = authority.issue_cert(address.partition(":")[0])
    issued.cert_chain_pems[0].write_to_path(tmp_path / "server.pem")
    issued.private_key_pem.write_to_path(tmp_path / "server.key")
    authority.configure_trust(trusting := ssl.create_default_context())
    network.processes["proxy-1"].stop(PATIENCE)
    network.start("proxy-1")
    network.wait_for("proxy-1", lambda: "start worker process" in network.log("proxy-1"))
    assert httpx.get(f"https://{address}/healthz", verify=trusting, trust_env=False, timeout=PATIENCE).is_success


def test_each_secret_port_and_volume_is_only_where_it_belongs():
    done = compose_config(SETTINGS, "deploy/compose.cluster.yml")
    services = json.loads(done.stdout)["services"]

    def holding(text):
        return {name for name, container in services.items() if text in json.dumps(container)}

    assert holding('"ports"') == {"proxy"}
    assert holding('"replicas": 2') == set(SERVICES)
    assert holding("1routesecret") == NODES
    assert len({services[node]["volumes"][0]["source"] for node in NODES}) == 3
    for user in set(USERS) - {"client"}:
        assert holding(f"1{user}secret") == {*NODES, user}
        assert set(re.findall(r"@([\w-]+):4222", services[user]["environment"]["THREADLINE_NATS_URL"])) == NODES


def test_the_demo_also_fits_the_single_node():
    settings = SETTINGS | {"THREADLINE_APP": "/app", "DEMO_BANK": "/bank", "THREADLINE_PUBLISH": "127.0.0.1:"}
    services = json.loads(compose_config(settings, "examples/demo/compose.yml").stdout)["services"]
    assert services["agent"]["deploy"]["replicas"] == 2
    ports = [port for each in services.values() for port in each.get("ports", ())]
    assert {(each["host_ip"], each["target"], each.get("published")) for each in ports} == {
        ("127.0.0.1", port, None) for port in (4222, 5432, 8700)
    }


def test_with_no_docker_the_demo_says_so(tmp_path):
    with pytest.raises(SetupError, match="Could not run Docker"):
        run_docker(["version"], {"PATH": str(tmp_path)})
