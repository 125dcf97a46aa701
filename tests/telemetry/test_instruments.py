"""Spans and metrics of services in this process."""

import asyncio
import json
import math
import socket
from functools import partial

import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry

from tests.support.provider import Error, calls, in_turn
from tests.support.waiting import until
from threadline import Agent, tool
from threadline.calls import ModelRequest
from threadline.config.redaction import redact
from threadline.core.commands import Start, serialise
from threadline.core.messages import Message, Prompt, Usage
from threadline.core.steps import ModelReply
from threadline.core.thread import Address
from threadline.errors import InvalidError, UnavailableError
from threadline.telemetry.conventions import MAX_TEXT_CHARACTERS, Content
from threadline.telemetry.instruments import Attempt, instruments
from threadline.telemetry.meters import MAX_NAMES, Meters, Polled
from threadline.telemetry.tracing import RecordedIds, Tracer
from threadline_cli.stack.environment import SERVICES, environment_for

SECRET = "sk-4f9a8b7c6d5e"


@pytest.fixture
def spans(monkeypatch):
    """Turns tracing on, with content. Gives the finished spans of a name."""
    provider, exporter = TracerProvider(id_generator=RecordedIds()), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(instruments, "tracer", Tracer(provider, Content(partial(redact, secrets=[SECRET]))))
    return lambda name: [span for span in exporter.get_finished_spans() if span.name == name]


@tool(read_only=True)
async def echo(text: str) -> str:
    """Repeat."""
    return text


async def test_content_that_is_asked_for_is_bounded_and_has_no_secret(spans, system):
    await system.start(Agent("a", "Be brief.", tools=[echo]), script=in_turn(calls(("echo", {"text": SECRET})), "Bye."))
    await system.client.run("a", "x" * (MAX_TEXT_CHARACTERS - 8) + SECRET + "y" * 100)
    last, call = spans("chat scripted")[-1].attributes, spans("execute_tool echo")[0].attributes
    asked, _, result = json.loads(last["gen_ai.input.messages"])
    assert asked["parts"] == [{"type": "text", "content": "x" * (MAX_TEXT_CHARACTERS - 8) + "[hidden]..."}]
    assert result["parts"] == [{"type": "tool_call_response", "id": "call_1", "response": "[hidden]"}]
    assert json.loads(last["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert (call["gen_ai.tool.call.arguments"], call["gen_ai.tool.call.result"]) == ('{"text":"[hidden]"}', "[hidden]")
    (run,) = await until(lambda: spans("invoke_agent a"))
    assert "Bye." in run.attributes["gen_ai.output.messages"]


async def test_a_failed_run_has_a_failed_span(spans, system):
    await system.start(Agent("a"), script=lambda request: Error(400, "No."))
    run = await system.client.run("a", "Hi")
    (span,) = await until(lambda: spans("invoke_agent a"))
    assert (span.status.is_ok, span.attributes["error.type"]) == (False, run.error.code)


async def test_a_fork_repeats_no_span_of_its_source_and_goes_on_in_a_trace_of_its_own(spans, system):
    await system.start(Agent("a"))
    await system.client.run("a", "First", thread="t")
    await system.client.run("a", "Second", thread="t")
    await system.client.fork("t", message="Other")
    await until(lambda: len(spans("invoke_agent a")) >= 3)
    runs, chats = spans("invoke_agent a"), spans("chat scripted")
    assert len({run.context.trace_id for run in runs}) == 3
    assert [chat.parent.span_id for chat in chats] == [run.context.span_id for run in runs]


async def test_an_attempt_whose_executor_died_shows_as_lost(spans, system):
    began = asyncio.Event()

    @tool
    async def pay() -> str:
        """Pay."""
        began.set()
        await asyncio.Event().wait()

    await system.start(Agent("a", tools=[pay]), script=lambda request: calls(("pay", {})))
    await system.client.run("a", "Hi", wait=0)
    await until(began.is_set)
    await system.crash("tools")
    (lost,) = await until(lambda: spans("lost execute_tool pay"))
    assert lost.parent.span_id == spans("chat scripted")[0].parent.span_id


def test_a_malformed_trace_context_is_refused():
    with pytest.raises(InvalidError, match="traceparent"):
        serialise(Start("Hi", traceparent=f"00-{'0' * 32}-{'1' * 16}-01"))


def test_cost_is_counted_and_a_label_has_only_so_many_values():
    meters = Meters("llm", registry := CollectorRegistry())
    for number in range(MAX_NAMES + 4):
        model = f"p.m{number}"
        attempt = Attempt(Address("t", "t"), "a", "r", "1", 1, ModelRequest(Prompt(model), []), None)
        meters.count_attempt(attempt, ModelReply(Message("assistant", (), model), "stop", Usage(3, 1, 0.25)), 1)
    cost = partial(registry.get_sample_value, "threadline_cost_usd_total")
    assert [cost({"agent": "a", "model": model}) for model in ("p.m0", f"p.m{MAX_NAMES}", "other")] == [0.25, None, 1]


async def test_a_gauge_that_cannot_be_measured_is_not_a_number():
    async def measure():
        raise UnavailableError("Postgres is down.")

    (registry := CollectorRegistry()).register(Polled("lag", "Lag.", measure))
    assert math.isnan(await asyncio.to_thread(registry.get_sample_value, "lag"))


def test_a_replica_whose_port_is_taken_takes_a_later_one():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        first = taken.getsockname()[1]
        with Meters("llm", CollectorRegistry()).serving("127.0.0.1", first) as port:
            assert port > first
            assert 'service_info{service="llm"}' in httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text


async def test_a_replica_is_ready_only_while_it_serves_and_alive_unless_its_loop_is_blocked(monkeypatch):
    meters, serving = Meters("llm", CollectorRegistry()), [True]
    with meters.serving("127.0.0.1", 0) as port, httpx.Client(trust_env=False) as http:

        def probe():
            return [http.get(f"http://127.0.0.1:{port}/{path}").status_code for path in ("healthz", "readyz")]

        assert await asyncio.to_thread(probe) == [200, 503]
        meters.probes.watch(lambda: bool(serving))
        assert await asyncio.to_thread(probe) == [200, 200]
        serving.clear()
        assert await asyncio.to_thread(probe) == [200, 503]
        serving.append(True)
        monkeypatch.setattr("threadline.telemetry.probes.ANSWER_SECONDS", 0.01)
        assert probe() == [503, 503]  # This call blocks the loop.


def test_dev_gives_each_service_a_port_of_its_own():
    ports = [environment_for(name, {"THREADLINE_METRICS_PORT": "9464"})["THREADLINE_METRICS_PORT"] for name in SERVICES]
    assert ports == ["9464", "9465", "9466", "9467", "9468", "9469"]
