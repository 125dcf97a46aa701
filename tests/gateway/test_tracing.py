"""A caller's trace goes on in the run, whichever protocol starts it."""

import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from websockets.asyncio.client import connect

from tests.support.waiting import until
from threadline import Agent
from threadline.telemetry.instruments import instruments
from threadline.telemetry.tracing import RecordedIds, Tracer

CALLER = 0xF067AA0BA902B7
SAID = {"role": "user", "content": "Hi"}
SENT = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}


def call(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


REQUESTS = {
    "/v1/agents/a/ag-ui": {"threadId": "t", "runId": "r", "messages": [{"id": "m", **SAID}]},
    "/v1/chat/completions": {"model": "a", "messages": [SAID], "stream": True},
    "/mcp": call("tools/call", name="a", arguments={"input": "Hi"}),
    "/a2a/a": call("SendMessage", message=SENT),
    "/v1/ws": {"type": "start", "agent": "a", "input": "Hi"},
}


@pytest.fixture
def exporter(monkeypatch):
    provider, exporter = TracerProvider(id_generator=RecordedIds()), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(instruments, "tracer", Tracer(provider, None))
    return exporter


async def test_every_protocol_carries_the_callers_trace_to_the_model_call(exporter, system, open_gateway):
    await system.start(Agent("a"))
    http = await open_gateway()

    def lineage(trace):
        """The names from the model's call up to the caller."""
        spans = {span.context.span_id: span for span in exporter.get_finished_spans() if span.context.trace_id == trace}
        id, names = next((id for id, span in spans.items() if span.name == "chat scripted"), None), []
        while id in spans:
            names.append(spans[id].name.split()[0])
            id = spans[id].parent.span_id
        return names if id == CALLER else None

    for trace, (path, body) in enumerate(REQUESTS.items(), 1):
        headers = {"traceparent": f"00-{trace:032x}-{CALLER:016x}-01", "a2a-version": "1.0"}
        if path == "/v1/ws":
            url = str(http.base_url.copy_with(scheme="ws", path=path))
            async with connect(url, additional_headers=headers, proxy=None) as socket:
                await socket.send(json.dumps(body))
                assert json.loads(await socket.recv())["type"] == "reply"
        else:
            assert "Hello." in (await http.post(path, json=body, headers=headers)).text
        names = await until(lambda trace=trace: lineage(trace))
        assert names == ["chat", "invoke_agent", "GET" if path == "/v1/ws" else "POST"], path
