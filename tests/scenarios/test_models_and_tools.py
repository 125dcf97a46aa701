"""MCP servers, through the agent, llm and tools services."""

import json
import re
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.provider import calls, in_turn
from tests.support.waiting import until
from tests.tools.published import published
from threadline import Agent
from threadline.calls import Delta
from threadline.core.runs import Run

PLAIN = Path(__file__).parent.parent / "tools" / "servers" / "plain.py"


def mcp(**servers):
    return yaml.safe_dump({"mcp": {"servers": servers}})


def python(*args, **entry):
    return {"command": sys.executable, "args": list(map(str, args)), **entry}


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def offered(request):
    return [each["function"]["name"] for each in request["tools"]]


@pytest.fixture
def journal(tmp_path):
    return lambda: [line.split()[0] for line in (tmp_path / "journal").read_text().splitlines()]


async def test_a_call_whose_server_exits_is_not_resent_and_the_next_reconnects(system, journal):
    script = in_turn(calls(("crash", {})), calls(("orders_get", {"id": 1})), "Done.")
    await system.start(Agent("a", servers=["shop"]), script=script, config=mcp(shop=python(PLAIN)))
    run = await system.client.run("a", "Go")
    [doubt] = run.waiting
    assert doubt.kind == "unknown_outcome" and "the disk is on fire" in doubt.text
    assert (await system.client.answer(run.thread, doubt.id, resolve="fail", wait=None)).output == "Done."
    assert results(system.provider.requests[-1])[-1] == "orders_get 1"
    assert journal() == ["started", "crash", "started", "orders_get"]


async def test_a_trusted_servers_idempotent_call_is_resent_a_bounded_number_of_times(system, journal):
    await system.start(Agent("a", servers=["shop"]), config=mcp(shop=python(PLAIN, trusted=True)))
    assert "Gave up after 5 attempts" in (await system.client.call_tool("a", "crash")).error.message
    assert journal().count("crash") == 5


async def test_servers_that_exit_or_stay_mute_fail_only_their_own_runs(system):
    servers = {
        "exits": python("-c", "import sys; sys.exit('no licence')"),
        "mute": python("-c", "import sys; print('warming up', file=sys.stderr, flush=True); sys.stdin.read()"),
        "shop": python(PLAIN),
    }
    system.tool_options = {"handshake": 3}
    await system.start(*(Agent(name, servers=[name]) for name in servers), config=mcp(**servers))
    for name, said in (("mute", "warming up"), ("exits", "no licence")):
        run = await system.client.run(name, "Go")
        assert run.status == "failed" and repr(name) in run.error.message and run.error.message.endswith(said)
    assert (await system.client.call_tool("shop", "orders_get", {"id": 1})).output == "orders_get 1"


async def test_a_server_restarted_while_an_approval_waits_runs_the_call_once(system, journal, tmp_path):
    script = in_turn(calls(("orders_get", {"id": 7})), "Done.")
    await system.start(Agent("a", servers=["shop"]), script=script, config=mcp(shop=python(PLAIN, approval=["ord*"])))
    run = await system.client.run("a", "Go")
    [approval] = run.waiting
    process = psutil.Process(int((tmp_path / "journal").read_text().split()[1]))
    process.kill()
    await until(lambda: not process.is_running())
    assert (await system.client.answer(run.thread, approval.id, approve=True, wait=None)).output == "Done."
    assert journal() == ["started", "started", "orders_get"]


async def test_names_that_differ_by_a_dot_are_valid_stable_and_routed(system):
    def script(request):
        is_asked = request["messages"][-1]["role"] == "user"
        return calls(*((name, {"id": 1}) for name in offered(request))) if is_asked else json.dumps(results(request))

    agent = Agent("a", servers=["shop"], tool_filter={"shop": ["orders*"]})
    await system.start(agent, script=script, config=mcp(shop=python(PLAIN)))
    assert json.loads((await system.client.run("a", "Go")).output) == ["orders.get 1", "orders_get 1"]
    await system.stop("tools")
    await system.add("tools")
    await system.client.run("a", "Again")
    [names] = {tuple(offered(request)) for request in system.provider.requests}
    assert len(set(names)) == 2 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)


async def test_server_everythings_prompts_resources_media_and_progress(system):
    script = in_turn("Sunny.", calls(("trigger-long-running-operation", {"duration": 0.6, "steps": 3})), "Done.")
    await system.start(Agent("a", servers=["all"]), script=script, config=mcp(all=published("everything")))
    client = system.client

    assert "args-prompt" in [each["name"] for each in (await client.list_prompts("a", "all")).output]
    await client.apply_prompt("a", "all", "args-prompt", {"city": "Oslo"}, thread="t")
    await client.run("a", "Be brief.", thread="t")
    assert "What's weather in Oslo?" in system.provider.requests[0]["messages"][0]["content"]
    assert "no-such-prompt" in (await client.apply_prompt("a", "all", "no-such-prompt")).error.message

    resources = (await client.list_resources("a", "all")).output
    assert "demo://resource/dynamic/text/{resourceId}" in [each.get("uriTemplate") for each in resources]
    [content] = (await client.read_resource("a", "all", resources[0]["uri"])).output
    assert content["uri"] == resources[0]["uri"] and content["text"]

    assert "is 5" in (await client.call_tool("a", "get-sum", {"a": 2, "b": 3})).output
    assert "image/png" in [part.get("media_type") for part in (await client.call_tool("a", "get-tiny-image")).output]
    weather = await client.call_tool("a", "get-structured-content", {"location": "Chicago"})
    assert "temperature" in json.loads(weather.output)
    embedded = await client.call_tool("a", "get-resource-reference", {"resourceType": "Text", "resourceId": 4})
    assert "Resource 4: This is a plaintext resource" in embedded.output

    updates = [update async for update in client.stream("a", "Work.")]
    assert any(isinstance(each, Delta) and each.kind == "progress" and each.text.endswith("/3") for each in updates)
    assert isinstance(updates[-1], Run) and updates[-1].output == "Done."


async def test_server_filesystem_works_in_its_roots_under_a_filter_and_approvals(system, tmp_path):
    (data := tmp_path / "data").mkdir()
    files = published("filesystem", roots=[{"uri": data.as_uri()}], trusted=True, approval=["write_*"])
    agent = Agent("a", servers=["files"], tool_filter={"files": ["list_allowed_*", "read_text_file", "write_file"]})
    await system.start(agent, config=mcp(files=files))
    client, note = system.client, str(data / "note.txt")

    async def knows_its_roots():
        return str(data) in (await client.call_tool("a", "list_allowed_directories")).output

    await until(knows_its_roots)
    run = await client.call_tool("a", "write_file", {"path": note, "content": "Hi"})
    assert not Path(note).exists()
    await client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)
    assert (await client.call_tool("a", "read_text_file", {"path": note})).output == "Hi"
    assert (await client.call_tool("a", "move_file", {"source": note, "destination": "x"})).error.code == "unknown_tool"

    await client.run("a", "Hello")
    assert sorted(offered(system.provider.requests[0])) == ["list_allowed_directories", "read_text_file", "write_file"]
    assert (await client.list_prompts("a", "files")).output == []
    [listed] = [each for each in await client.tools() if each.name == "files"]
    is_idempotent = {each.name: each.idempotent for each in listed.tools}
    assert listed.online and is_idempotent["read_text_file"] and not is_idempotent["move_file"]


async def test_the_time_server_answers_a_model(system):
    arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    script = in_turn(calls(("convert_time", arguments)), "Nine.")
    await system.start(Agent("a", servers=["time"]), script=script, config=mcp(time={"command": "mcp-server-time"}))
    assert (await system.client.run("a", "When?")).output == "Nine."
    assert "T21:00" in results(system.provider.requests[-1])[0]
