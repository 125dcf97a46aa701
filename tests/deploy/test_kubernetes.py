"""The manifests' pods, run as plain processes. `make rehearse` also gives the manifests to a real API server."""

import json
import re
import subprocess
from contextlib import ExitStack
from functools import partial

import httpx
import pytest
import yaml

from tests.deploy.host import REPOSITORY, USERS
from tests.deploy.kubernetes import Manifests, build
from tests.deploy.network import Network, http
from tests.deploy.prometheus import MONITORING, Prometheus
from tests.stack.dev_process import PATIENCE, ask, call_the_named_tool, write_app
from tests.support.provider import ScriptedProvider
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.waiting import wait_until

pytestmark = pytest.mark.timeout(300)  # The first test also waits for the stack.


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    return Manifests(build(tmp_path_factory.mktemp("manifests") / "built", scaling=True))


@pytest.fixture(scope="module")
def pods(manifests, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pods")
    with ExitStack() as exits:
        app = write_app(folder / "app", exits.enter_context(ScriptedProvider(call_the_named_tool)))
        with (app / "threadline.yaml").open("a") as config:
            config.write("  prices: {scripted: {input: 1, output: 2}}\n")
        network = Network(folder, dict(manifests.containers(app)), exits)
        network.prometheus = Prometheus(network, manifests.port("agent", "metrics"), exits)
        network.start(*(everything := network.replicas("nats", *SERVICES)))  # Kubernetes knows of no order.
        for pod in everything:
            network.wait_for(pod, partial(passes, manifests, network, pod, "startupProbe"))
        at_start = network.violations()  # Services that come before the agent try to create the streams.
        network.gateway_url = f"http://{network.address('gateway-0', manifests.port('gateway', 'http'))}"
        assert ask(network.gateway_url, "greet", key="gateway-secret") == "hello"
        yield network
        assert network.violations() == at_start


def passes(manifests, network, pod, probe):
    name = network.containers[pod].service
    match manifests.main(name)[probe]:
        case {"exec": {"command": command}}:
            return network.passes(pod, *command)
        case {"httpGet": {"path": path, "port": port}}:
            try:
                return http.get(f"http://{network.address(pod, manifests.port(name, port))}{path}").is_success
            except httpx.TransportError:
                return False


def test_each_secret_reaches_only_the_pods_that_need_it(manifests):
    def holding(text):
        return {name for name in manifests.workloads if text in json.dumps(manifests.environment(name))}

    assert holding("provider-secret") == {"llm"}
    assert holding("tool-secret") == {"tools"}
    assert holding("gateway-secret") == {"gateway"}
    assert holding("databasesecret") == {"postgres", "memory", "projector", "gateway", "operator"}
    for user in (*USERS, "route"):
        assert holding(f"1{user}secret") == {"nats", user} - {"client", "route"}
    files = [f"deploy/kubernetes/{name}.env" for name in ("passwords", "gateway", "llm", "tools")]
    ignored = subprocess.run(["git", "check-ignore", *files], cwd=REPOSITORY, capture_output=True, text=True)
    assert ignored.stdout.split() == files


def test_every_pod_is_bounded_and_has_a_budget_and_time_to_drain(manifests):
    budgets = manifests.of_kind("PodDisruptionBudget")
    assert {name: manifests.selected(each["spec"]["selector"]["matchLabels"]) for name, each in budgets.items()} == {
        name: {name} for name in (*SERVICES, "nats")
    }
    for name in manifests.workloads:
        assert manifests.pod(name)["securityContext"]["runAsUser"] > 0
        assert "memory" in manifests.main(name)["resources"]["limits"]
    for name in SERVICES:
        pause = manifests.main(name).get("lifecycle", {"preStop": {"sleep": {"seconds": 0}}})["preStop"]["sleep"]
        drain = float(manifests.environment(name)["THREADLINE_DRAIN_SECONDS"])
        assert manifests.pod(name)["terminationGracePeriodSeconds"] > pause["seconds"] + drain
        assert ("replicas" in manifests.workloads[name]["spec"]) != (name in manifests.of_kind("ScaledObject"))


def test_every_probe_passes_and_the_operator_sees_every_service(manifests, pods):
    assert set(pods.stream_replicas().values()) == {3}
    for pod, container in pods.containers.items():
        for probe in {"readinessProbe", "livenessProbe"} & manifests.main(container.service).keys():
            assert passes(manifests, pods, pod, probe), (pod, probe)
    status = pods.run("operator-0", "threadline", "status", "--json")
    assert sorted(each["name"] for each in json.loads(status.stdout)["services"]) == sorted(SERVICES)


def test_every_query_of_the_dashboard_has_something_to_draw(pods):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel.get("targets", ())]
    assert targets
    for target in targets:
        query = target["expr"].replace("$namespace", "threadline").replace("$__rate_interval", "1m")
        labels = re.findall(r"{{(\w+)}}", target["legendFormat"])
        assert all(each.get(label) for each, _ in pods.prometheus.query(query) for label in labels), target


def test_scaling_and_alerts_read_metrics_that_exist(manifests, pods):
    for scaled in manifests.of_kind("ScaledObject").values():
        query = scaled["spec"]["triggers"][0]["metadata"]["query"]
        assert len(pods.prometheus.query(f"({query}) >= 0")) == 1  # KEDA takes only one value.
    for name in set(re.findall(r"threadline_\w+", (MONITORING / "alerts.yml").read_text())):
        assert pods.prometheus.query(f'{name}{{namespace="threadline"}}')


def test_each_alert_holds_for_its_own_trouble_and_no_other(pods):
    for rule in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]:
        # The real services are left out: on a busy machine a scrape of them may well time out.
        troubled = pods.prometheus.query(f"({rule['expr']}) unless on (namespace) up{{namespace='threadline'}}")
        assert [labels["namespace"] for labels, _ in troubled] == [rule["alert"]]


def test_the_agents_scale_on_a_backlog(manifests, pods):
    pods.processes["agent-0"].stop(PATIENCE)
    assert pods.processes["agent-0"].exit_code == 0
    for _ in range(3):
        body, key = {"agent": "clerk", "input": "greet"}, {"Authorization": "Bearer gateway-secret"}
        http.post(f"{pods.gateway_url}/v1/runs", json=body, headers=key).raise_for_status()
    query = manifests.of_kind("ScaledObject")["agent"]["spec"]["triggers"][0]["metadata"]["query"]
    assert pods.prometheus.query(f"{query} >= 3") == [({}, 3)]


def test_without_nats_a_service_is_alive_and_not_ready(manifests, pods):
    assert pods.passes("nats-0", *manifests.main("nats")["lifecycle"]["preStop"]["exec"]["command"])
    assert wait_until(lambda: "lame duck" in pods.log("nats-0"), PATIENCE)
    for node in pods.replicas("nats"):
        pods.processes[node].kill()
    for pod in pods.replicas("tools", "gateway"):
        pods.wait_for(pod, lambda pod=pod: not passes(manifests, pods, pod, "readinessProbe"))
        assert passes(manifests, pods, pod, "livenessProbe")
