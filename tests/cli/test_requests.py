"""`show --request`, against what the provider really received."""

import base64
import json
import threading

import pytest
from msgspec.structs import replace

from tests.scenarios.test_long_conversations import WINDOW, Model, read
from tests.support.provider import Error, calls, in_turn
from tests.support.waiting import until
from threadline import Agent, Compaction, Media, Plugin, workflow
from threadline.core import events as ev
from threadline.errors import DamagedError, InvalidError
from threadline.past.recording import Recording
from threadline.past.spans import spans, walk
from threadline_cli.looking.moments import show_request
from threadline_cli.looking.recordings import from_log


def result_text(result):
    """Chat Completions has no flag for a failure."""
    return "Error: " * result.get("is_error", False) + result["parts"][0]["text"]


def chat_messages(message):
    parts = message["parts"]
    if message["role"] == "tool":
        return [{"role": "tool", "tool_call_id": each["call"], "content": result_text(each)} for each in parts]
    wanted = [
        {"id": each["id"], "type": "function", "function": {"name": each["name"], "arguments": each["arguments"]}}
        for each in parts
        if each["type"] == "tool_call"
    ]
    text = "".join(each.get("text", "") for each in parts)
    return [
        {"role": message["role"]} | ({"content": text} if text else {}) | ({"tool_calls": wanted} if wanted else {})
    ]


def as_chat(shown):
    """The body of a Chat Completions request, made from nothing but what `show` printed."""
    prompt, messages = shown["prompt"], [each for message in shown["messages"] for each in chat_messages(message)]
    system = [{"role": "system", "content": prompt["instruction"]}] if "instruction" in prompt else []
    tools = {"tools": [{"type": "function", "function": tool} for tool in prompt["tools"]]} if "tools" in prompt else {}
    return {
        "model": prompt["model"].partition(".")[2],
        "messages": system + messages,
        **tools,
        **prompt.get("params", {}),
    }


def received(system):
    return [
        {name: value for name, value in request.items() if not name.startswith("stream")}
        | {"messages": [{name: value for name, value in each.items() if value} for each in request["messages"]]}
        for request in system.provider.requests
    ]


@pytest.fixture
def shown(system, capsys):
    async def shown():
        found = {each.address.thread: each for each in await from_log(system.client, "t", tree=True)}
        capsys.readouterr()
        for _, span in walk(spans(found.values())):
            if span.kind in ("model", "summary", "generate"):
                show_request(found[span.thread], span.event, as_json=True)
        return [json.loads(line) for line in capsys.readouterr().out.splitlines() if line.startswith("{")]

    return shown


class Meddler(Plugin):
    def before_model(self, ctx):
        ctx.instruction += f" This is turn {ctx.turn}."
        ctx.params = {"temperature": ctx.turn / 4}
        if ctx.turn > 1:
            ctx.model, ctx.tools = "generic.other", []

    def after_tool(self, ctx):
        ctx.result = "Censored."
        ctx.remind("Be brief.")


async def test_with_plugins_that_change_it(system, shown):
    script = in_turn(calls(("read", {"page": 1})), calls(("read", {"page": 2})), "Done.")
    await system.start(Agent("a", instruction="Read.", tools=[read], plugins=[Meddler()]), script=script)
    await system.client.run("a", "Go.", thread="t")
    requests = received(system)
    assert [as_chat(each) for each in await shown()] == requests
    assert requests[-1]["model"] == "other" and "Censored." in str(requests[-1]) and "Be brief." in str(requests[-1])


@pytest.mark.parametrize("compaction", [Compaction(window=WINDOW), True], ids=["told", "by overflow"])
async def test_with_summaries_and_a_clipped_result_from_a_blob(system, shown, compaction):
    await system.start(Agent("a", tools=[read], compaction=compaction), script=Model([700_000, 9000, 9000, 9000, 10]))
    assert (await system.client.run("a", "FACT-1. Read.", thread="t")).status == "completed"
    assert [as_chat(each) for each in await shown()] == received(system)
    recording = await system.client.recording("t")
    assert any(commit.blob for commit in recording.commits) and recording.at(recording.last).summary
    assert "characters left out" in str(received(system))


async def test_across_a_handoff_a_child_and_a_workflows_own_call(system, shown):
    def script(request):
        if tools := request.get("tools"):
            return calls((tools[0]["function"]["name"], {}))
        return "Done."

    billing = Agent("billing", instruction="Bill.", model="generic.till")
    front = Agent("front", instruction="Greet.", handoffs=[billing])

    @workflow
    async def flow(ctx, text):
        return await ctx.call("front", await ctx.model(text, instruction="Restate.", params={"temperature": 0.5}))

    await system.start(flow, front, billing, script=script)
    assert (await system.client.run("flow", "Hello.", thread="t")).status == "completed"
    requests = await shown()
    assert [as_chat(each) for each in requests] == received(system)
    assert [each["prompt"]["instruction"].split()[0] for each in requests] == ["Restate.", "Greet.", "Bill."]
    assert [each["digest"] is None for each in requests] == [True, False, False]


async def test_with_a_message_that_steers_a_run(system, shown):
    release = threading.Event()
    await system.start(Agent("a", tools=[read]), script=in_turn(calls(("read", {"page": 1}), delay=release), "Done."))
    await system.client.run("a", "One.", thread="t", wait=0)
    await until(lambda: system.provider.requests)
    steering = await system.client.run("a", "Two.", thread="t", on_busy="steer", wait=0)
    release.set()
    await system.client.get("t", steering.id, wait=None)
    assert [as_chat(each) for each in await shown()] == received(system)
    assert "Two." in str(received(system)[-1])


async def test_with_a_large_image_and_a_call_that_failed(system, shown):
    data = bytes(range(256)) * 3000
    await system.start(Agent("a"), script=lambda request: Error(400))
    await system.client.run("a", "Look.", thread="t", attachments=[Media("image/png", data)])
    [request], [sent] = await shown(), system.provider.requests
    encoded = request["messages"][0]["parts"][1]["data"]
    assert base64.b64decode(encoded) == data
    assert sent["messages"][0]["content"][1]["image_url"]["url"] == f"data:image/png;base64,{encoded}"


async def test_a_record_that_was_changed_is_refused_and_a_wrong_event_gets_a_hint(system, capsys):
    await system.start(Agent("a"))
    await system.client.run("a", "Refund 17.", thread="t")
    recording = await system.client.recording("t")
    start, reply = (each.id for each in recording.entries() if isinstance(each.event, ev.StepEvent))
    show_request(recording, reply, as_json=False)
    assert f"the request of event {start}, rebuilt" in capsys.readouterr().out
    with pytest.raises(InvalidError, match=f"Try {start}"):
        show_request(recording, 1, as_json=False)

    def changed(event):
        return replace(event, input="Refund 18.") if isinstance(event, ev.RunQueued) else event

    commits = [replace(commit, events=tuple(map(changed, commit.events))) for commit in recording.commits]
    with pytest.raises(DamagedError, match="does not match its digest"):
        show_request(Recording(recording.address, commits), start, as_json=False)
