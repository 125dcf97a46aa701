"""Traces, metrics and logs of a real `threadline dev`, as a collector and a scraper get them."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx
import psycopg
import pytest
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client.parser import text_string_to_metric_families

from tests.stack.dev_process import Dev, bare_environment
from tests.support.provider import Error, ScriptedProvider, calls
from tests.telemetry.collector import Collector
from threadline.bus.nats import NatsBus
from threadline.client import Client
from threadline.presence import replicas
from threadline.store import Store
from threadline.telemetry.recent import recent_logs
from threadline_cli.stack.waiting import wait_until

SHOP_KEY, COLLECTOR_KEY = "sk-shop-4f9a8b7c6d5e", "collector-7d1e9f3a"
CALLER = "00f067aa0ba902b7"
POST = "POST /v1/runs"


def script(request):
    """It delegates if it can, and else calls the tool that the user names."""
    last, offered = request["messages"][-1], [each["function"] for each in request["tools"]]
    if last["role"] == "tool":
        return "private answer"
    if len(offered) == 1:
        return calls((offered[0]["name"], dict.fromkeys(offered[0]["parameters"]["required"], last["content"])))
    if last["content"] == "refuse":
        return Error(400, "private complaint")
    return calls((last["content"], {"order": "private order"}, "call_17"))


@pytest.fixture(scope="module")
def stack(nats_url, postgres_url, tmp_path_factory):
    top, namespace = tmp_path_factory.mktemp("telemetry"), f"t{secrets.token_hex(6)}"
    folder = shutil.copytree(Path(__file__).with_name("app"), top / "app")
    with Collector() as collector, ScriptedProvider(script) as provider:
        config = f"default_model: generic.scripted\ngeneric:\n  base_url: {provider.base_url}\n"
        (folder / "threadline.yaml").write_text(config)
        env = {
            "THREADLINE_NATS_URL": nats_url,
            "THREADLINE_DATABASE_URL": postgres_url,
            "THREADLINE_NAMESPACE": namespace,
            "THREADLINE_LEASE_SECONDS": "2",
            "THREADLINE_METRICS_PORT": "0",
            "THREADLINE_LOG_DIR": str(top / "logs"),
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{COLLECTOR_KEY}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_BLRP_SCHEDULE_DELAY": "50",
            "SHOP_KEY": SHOP_KEY,
            "SIGNS": str(top),
        }
        with Dev(folder, env=env) as dev:
            dev.wait_ready()
            with httpx.Client(base_url=dev.stack["gateway_url"], timeout=60, trust_env=False) as http:
                yield SimpleNamespace(top=top, env=env, namespace=namespace, collector=collector, dev=dev, http=http)
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"DROP SCHEMA IF EXISTS {namespace} CASCADE")


@pytest.fixture
async def bus_store(stack, nats_url):
    bus = await NatsBus.connect(nats_url)
    yield Store(bus, stack.namespace)
    await bus.close()


def start(stack, agent, input, flags="01", **more):
    trace = secrets.token_hex(16)
    body = {"agent": agent, "input": input, "wait": 60, **more}
    reply = stack.http.post("/v1/runs", json=body, headers={"traceparent": f"00-{trace}-{CALLER}-{flags}"})
    return trace, reply.raise_for_status().json()


def turn(run, *steps, agent="clerk"):
    """The paths of a run that calls the model, takes these steps, and calls the model again."""
    run = f"{run} > invoke_agent {agent}".removeprefix(" > ")
    return [run, *(f"{run} > {step}" for step in ("chat scripted", "chat scripted", *steps))]


LOOK_UP = ("execute_tool look_up", "execute_tool look_up > query")


def entries(stack, service):
    return [json.loads(line) for line in (stack.top / "logs" / f"{service}.log").read_text().splitlines()]


def scrape(stack, service):
    port = [entry["port"] for entry in entries(stack, service) if entry["message"] == "serving metrics"][-1]
    return samples(httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=30).text)


def samples(text):
    found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(each.name.removeprefix("threadline_"), *each.labels.values()): each.value for each in found}


def test_one_trace_goes_from_the_caller_through_a_workflow_its_children_their_models_and_their_tools(stack):
    trace, run = start(stack, "audit", "look_up", thread="whole")
    assert run["output"] == "private answer"
    audit = f"{POST} > invoke_workflow audit"
    delegation = f"{audit} > agent boss > invoke_agent boss > execute_tool clerk"
    spans = stack.collector.expect(
        trace,
        POST,
        audit,
        *(f"{audit} > {step}" for step in ("function add_up", "function add_up > sum", "sleep", "agent boss")),
        *turn(f"{audit} > agent boss", "execute_tool clerk", agent="boss"),
        *turn(delegation, *LOOK_UP),
    )
    assert spans[POST].parent == CALLER
    services = [spans[name].service for name in (POST, "invoke_agent clerk", "chat scripted", "query")]
    assert services == ["threadline-gateway", "threadline-agent", "threadline-llm", "threadline-tools"]
    assert spans["invoke_workflow audit"].attributes["gen_ai.conversation.id"] == "whole"
    assert spans["execute_tool look_up"].attributes["gen_ai.tool.call.id"] == "call_17"
    assert spans["chat scripted"].attributes.items() >= {
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "generic"),
        ("gen_ai.request.model", "scripted"),
        ("gen_ai.usage.input_tokens", 10),
        ("gen_ai.usage.output_tokens", 5),
    }


def test_a_streamed_protocol_continues_the_trace_too(stack):
    trace, request = secrets.token_hex(16), "POST /v1/agents/{agent}/ai-sdk"
    chat = {"id": "chat", "messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "look_up"}]}]}
    stack.http.post("/v1/agents/clerk/ai-sdk", json=chat, headers={"traceparent": f"00-{trace}-{CALLER}-01"})
    stack.collector.expect(trace, request, *turn(request, *LOOK_UP))


def test_neither_what_was_said_nor_a_secret_leaves_in_a_span_or_a_log(stack):
    collector = stack.collector
    trace, _ = start(stack, "clerk", "look_up")
    assert collector.expect(trace, POST, *turn(POST, *LOOK_UP))["query"].attributes["url"] == "/orders?key=[hidden]"
    collector.find(collector.logs, lambda record: record.trace == trace)
    trace, _ = start(stack, "clerk", "fail")
    failed = collector.expect(trace, POST, *turn(POST, "execute_tool fail"))["execute_tool fail"]
    assert (failed.has_failed, failed.attributes["error.type"]) == (True, "tool_error")
    written = b"".join(collector.bodies).decode("latin-1") + json.dumps(entries(stack, "tools")) + stack.dev.output
    assert re.findall(f"private (?:order|result|answer)|{SHOP_KEY}|{COLLECTOR_KEY}", written) == []
    assert collector.headers[-1]["authorization"] == f"Bearer {COLLECTOR_KEY}"


async def test_a_tools_log_entry_names_its_tenant_thread_run_and_span_in_every_destination(stack, bus_store):
    collector = stack.collector
    with TracerProvider().get_tracer("caller").start_as_current_span("checkout") as span:
        run = await Client(bus_store, "acme").run("clerk", "look_up", thread="logged")
    trace = f"{span.get_span_context().trace_id:032x}"
    spans = collector.expect(trace, *turn("", *LOOK_UP))
    assert spans["invoke_agent clerk"].parent == f"{span.get_span_context().span_id:016x}"

    record = collector.find(collector.logs, lambda record: record.trace == trace)
    assert (record.name, record.id, record.attributes["threadline.run"]) == ("looked up", spans["query"].id, run.id)
    wanted = {"tenant": "acme", "thread": "logged", "run": run.id, "trace_id": trace, "key": "[hidden]"}
    assert any(entry.items() >= wanted.items() for entry in entries(stack, "tools"))
    stack.dev.wait_for(f"tenant=acme thread=logged run={run.id}")
    (recent,) = await recent_logs(bus_store, "acme")
    assert (recent.service, recent.message, recent.run) == ("tools", "looked up", run.id)


async def test_a_run_with_no_caller_begins_a_trace_that_its_children_share(stack, bus_store):
    collector = stack.collector
    await Client(bus_store).run("boss", "look_up", thread="alone")
    root = collector.find(collector.spans, lambda span: span.attributes.get("gen_ai.conversation.id") == "alone")
    below = turn("invoke_agent boss > execute_tool clerk", *LOOK_UP)
    spans = collector.expect(root.trace, *turn("", "execute_tool clerk", agent="boss"), *below)
    assert spans["invoke_agent boss"].parent == ""


def test_a_repeated_request_in_another_trace_is_the_same_run_and_replays(stack):
    first, run = start(stack, "clerk", "look_up", thread="twice", id="once")
    second, again = start(stack, "clerk", "look_up", thread="twice", id="once")
    assert again == run
    stack.collector.expect(first, POST, *turn(POST, *LOOK_UP))
    stack.collector.expect(second, POST)
    replay = subprocess.run(
        [sys.executable, "-m", "threadline_cli", "replay", "twice"],
        cwd=stack.dev.folder,
        env=bare_environment() | stack.env,
        capture_output=True,
    )
    assert replay.returncode == 0, replay


def test_a_trace_that_its_caller_did_not_sample_has_no_spans(stack):
    unsampled, _ = start(stack, "clerk", "look_up", flags="00")
    later, _ = start(stack, "clerk", "look_up")
    stack.collector.expect(later, POST, *turn(POST, *LOOK_UP))
    assert stack.collector.tree(unsampled) == []


def test_a_collector_that_does_not_answer_holds_up_no_run(stack):
    collector = stack.collector
    collector.is_answering.clear()
    try:
        start(stack, "clerk", "look_up")
        wait_until(lambda: collector.kept_waiting >= 4, 30)
        assert collector.kept_waiting >= 4
        trace, run = start(stack, "clerk", "look_up")
        assert run["status"] == "completed"
    finally:
        collector.is_answering.set()
    collector.expect(trace, POST, *turn(POST, *LOOK_UP))


def test_every_service_has_metrics_and_a_made_up_model_is_no_label(stack):
    services = ("agent", "llm", "tools", "memory", "projector", "gateway")
    before = {service: scrape(stack, service) for service in services}
    start(stack, "clerk", "look_up")
    assert start(stack, "clerk", "refuse", model="generic.made-up")[1]["status"] == "failed"
    after = {service: scrape(stack, service) for service in services}

    def rise(service, *sample):
        return after[service][sample] - before[service].get(sample, 0)

    assert all(after[service]["service_info", service] == 1 for service in services)
    assert rise("agent", "runs_total", "clerk", "completed") == rise("agent", "runs_total", "clerk", "failed") == 1
    assert rise("agent", "steps_total", "clerk", "model", "completed") == 2
    assert rise("agent", "run_duration_seconds_count", "clerk") == 2
    assert rise("llm", "tokens_total", "clerk", "generic.scripted", "input") == 20
    assert rise("llm", "attempt_duration_seconds_count", "model", "other", "failed") == 1
    assert rise("tools", "attempt_duration_seconds_count", "tool", "look_up", "completed") == 1
    assert rise("gateway", "gateway_requests_total", "POST", "/v1/runs", "200") == 2
    assert "made-up" not in str(after)
    assert after["agent"]["oldest_command_age_seconds",] == 0
    wait_until(lambda: scrape(stack, "projector")["projector_lag_commits",] == 0, 30)
    public = samples(stack.http.get("/metrics").text)
    assert public["projector_lag_commits",] == public["projector_lag_seconds",] == 0
    assert any(entry["message"] == "a run failed" for entry in entries(stack, "agent"))


async def test_a_crash_and_a_wait_for_a_person_repeat_no_span(stack, bus_store):
    collector, sign = stack.collector, stack.top / "lingering"
    waits, asked = start(stack, "clerk", "refund")
    works, _ = start(stack, "clerk", "linger", wait=0)
    wait_until(sign.exists, 30)
    for trace in (waits, works):
        collector.expect(trace, POST, "chat scripted")
    assert scrape(stack, "tools")["slots_in_use", ""] == scrape(stack, "agent")["slots_in_use", "clerk"] == 1
    assert wait_until(lambda: scrape(stack, "agent")["inbox_commands",] == 1, 30)  # The run that waits has none.

    (worker,) = [each for each in await replicas(bus_store) if each.name == "agent"]
    os.kill(worker.pid, signal.SIGKILL)
    sign.unlink()
    await Client(bus_store).answer(asked["thread"], asked["waiting"][0]["id"], approve=True)
    collector.expect(works, POST, *turn(POST, "execute_tool linger"))
    spans = collector.expect(waits, POST, *turn(POST, "ask approval", "execute_tool refund"))
    assert spans["ask approval"].attributes["threadline.approved"] is True
    assert spans["invoke_agent clerk"].seconds > spans["ask approval"].seconds > 0
