"""The three formats: where each is sent, and whole runs through the services."""

import json

import httpx
import pytest

from tests.support.provider import DONE, Raw, Reply, ScriptedProvider, calls, chunk, in_turn
from tests.support.replies import SIGNATURE
from threadline import Agent, tool
from threadline.config import ProviderConfig
from threadline_llm.presets import make_format

FORMATS = ("chat", "responses", "anthropic")


@pytest.mark.parametrize(
    ("name", "base", "section", "path"),
    [
        ("anthropic", "", {}, "/v1/messages"),
        ("anthropic", "/proxy/v1/", {}, "/proxy/v1/messages"),
        ("responses", "/v1/responses", {}, "/v1/responses"),
        ("azure", "/", {"api_version": "2024-10-21"}, "/openai/v1/chat/completions"),
        ("azure", "", {"format": "responses"}, "/openai/v1/responses"),
        (
            "azure",
            "/openai/deployments/d",
            {"api_version": "1"},
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_an_address_is_completed_however_much_of_it_was_given(name, base, section, path):
    url = make_format(name, ProviderConfig(**section)).url(httpx.URL(f"http://127.0.0.1{base}"))

    assert url == f"http://127.0.0.1{path}"


@pytest.mark.parametrize("stream", [True, False])
async def test_a_thread_moves_through_every_format_and_each_gets_back_only_its_own_reasoning(system, stream):
    def look(order: str) -> str:
        return f"{order} is paid"

    turn = calls(("look", {"order": "A17"}), reasoning="Let me see."), Reply("Paid.")
    with ScriptedProvider(in_turn(*turn * len(FORMATS))) as server:
        sections = {f"my{f}": {"base_url": server.base_url, "format": f, "stream": stream} for f in FORMATS}
        await system.start(Agent("a", "Help.", tools=[look]), config=f"providers: {json.dumps(sections)}")

        for format in FORMATS:
            run = await system.client.run("a", "Is A17 paid?", thread="t", model=f"my{format}.m")

            assert (run.status, run.output, run.usage.output_tokens) == ("completed", "Paid.", 10), run.error
            first, second = map(json.dumps, server.requests[-2:])
            assert server.requests[-1]["stream"] is stream
            assert (first.count("Let me see."), second.count("Let me see.")) == (0, 1)
            assert (first.count(SIGNATURE), second.count(SIGNATURE)) == (0, format != "chat")
    assert second.count("A17 is paid") == len(FORMATS)
    assert "anthropic-version" in server.headers[-1]


async def test_a_call_with_no_index_runs_and_its_signature_survives_a_restart(system):
    refunded, signature = [], {"google": {"thought_signature": "c2lnbmVk+/=="}}

    @tool(approval=True)
    def refund(order: str) -> str:
        refunded.append(order)
        return "Done."

    pieces = [
        {"id": "c1", "function": {"name": "refund", "arguments": '{"order":'}},
        {"function": {"arguments": '"A17"}'}},
        {"extra_content": signature},
    ]
    asking = Raw([*(chunk(tool_calls=[piece]) for piece in pieces), chunk("stop"), DONE])
    await system.start(Agent("a", tools=[refund]), script=in_turn(asking, "Refunded."))
    run = await system.client.run("a", "Refund A17.", thread="t")
    assert run.status == "waiting"

    for service in ("agent", "llm"):
        await system.stop(service)
        await system.add(service)
    await system.client.answer("t", run.waiting[0].id, approve=True)
    run = await system.client.get("t", run.id, wait=30)

    assert (run.output, refunded) == ("Refunded.", ["A17"])
    assert system.provider.requests[1]["messages"][1]["tool_calls"][0]["extra_content"] == signature
