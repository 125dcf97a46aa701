import asyncio
import base64
import json
import sys

import psutil
import pytest

from tests.support.waiting import until
from threadline.core.catalogue import Catalogue
from threadline.core.messages import Media, Text
from threadline.core.steps import UNKNOWN_OUTCOME, ToolList
from threadline.core.values import digest


@pytest.fixture
def owner(owner):
    owner.toolbox = "shop"
    return owner


@pytest.fixture
def journal(tmp_path):
    """The first word of each line that the plain server has noted."""
    return lambda: [line.split()[0] for line in (tmp_path / "journal").read_text().splitlines()]


def first_process(folder):
    return psutil.Process(int((folder / "journal").read_text().split()[1]))


def python(code, *args, **entry):
    return {"command": sys.executable, "args": ["-c", code, *args], **entry}


async def test_a_third_party_server_is_found_beside_python_and_called(offer, owner, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    await offer(servers={"shop": {"command": "mcp-server-time"}})
    assert "convert_time" in [spec.name for spec in (await owner.list()).tools]
    arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    assert "T21:00" in json.loads((await owner.call("convert_time", arguments)).text)["target"]["datetime"]
    failure = await owner.call("get_current_time", {"timezone": "Mars/Olympus"})
    assert failure.code == "tool_error" and "Mars/Olympus" in failure.message


async def test_every_page_is_listed_and_no_hint_is_believed_by_default(offer, owner, server):
    await offer(servers={"shop": server("plain")})
    tools = (await owner.list()).tools
    assert [spec.idempotent for spec in tools] == [False] * 7
    assert await owner.list(known=digest(tools)) == ToolList(None)


async def test_trust_and_approval_patterns_shape_the_list(offer, owner, server):
    await offer(servers={"shop": server("plain", trusted=True, approval=["orders?get"])})
    tools = (await owner.list()).tools
    assert all(spec.idempotent for spec in tools)
    assert [spec.name for spec in tools if spec.approval] == ["orders.get", "orders_get"]


async def test_a_call_with_no_ticket_does_not_reach_a_tool_that_now_needs_one(offer, owner, server, journal):
    await offer(servers={"shop": server("plain")})
    assert (await owner.call("orders.get", {"id": 1}, idempotent=True)).code == "tool_changed"
    assert journal() == ["started"]


async def test_names_that_differ_only_by_a_dot_each_reach_their_own_tool(offer, owner, server):
    await offer(servers={"shop": server("plain")})
    offers = Catalogue([("shop", (await owner.list()).tools)]).offers
    tools = [each.spec.name for name, each in offers.items() if name.startswith("orders_get")]
    assert [(await owner.call(tool, {"id": 1})).text for tool in tools] == ["orders.get 1", "orders_get 1"]


async def test_a_bad_call_never_reaches_the_server(offer, owner, server, journal):
    await offer(servers={"shop": server("plain")})
    invalid, unknown = await owner.call("orders.get", {"id": "one"}), await owner.call("orders.put")
    assert invalid.code == "invalid_arguments" and "id: 'one' is not of type 'integer'" in invalid.message
    assert unknown.code == "unknown_tool"
    assert journal() == ["started"]


async def test_a_schemas_remote_reference_is_not_fetched(offer, owner, server):
    visits = []
    async with await asyncio.start_server(lambda _, writer: visits.append(writer.close()), "127.0.0.1") as site:
        url = f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}/id.json"
        await offer(servers={"shop": server("plain", env={"SCHEMA_URL": url})})
        assert (await owner.call("remote", {"id": 1})).text == "remote 1"
    assert visits == []


async def test_images_structured_results_and_errors_come_through(offer, owner, server):
    await offer(servers={"shop": server("plain", env={"BANK": "open-sesame"})})
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"\x89PNG").decode()}
    text = {"type": "text", "text": "open-sesame expired"}

    shown = await owner.call("reply", {"result": {"content": [image], "structuredContent": {"n": 1}}})
    assert shown.parts == (Media("image/png", b"\x89PNG"), Text('{"n":1}'))
    note = {"uri": "note://1", "mimeType": "text/plain", "blob": base64.b64encode(b"Hi").decode()}
    assert (await owner.call("reply", {"result": {"content": [{"type": "resource", "resource": note}]}})).text == "Hi"
    said_twice = await owner.call("reply", {"result": {"content": [text], "structuredContent": {"n": 1}}})
    assert said_twice.parts == (Text(text["text"]),)
    for reply in (
        {"result": {"content": [text], "isError": True}},
        {"error": {"code": -32000, "message": text["text"]}},
    ):
        failure = await owner.call("reply", reply)
        assert failure.code == "tool_error" and failure.message.endswith("[hidden] expired")
    assert (await owner.call("reply", {"result": {"content": 5}})).code == UNKNOWN_OUTCOME


async def test_a_server_that_exits_in_a_call_leaves_it_unknown_and_the_next_reconnects(offer, owner, server, journal):
    await offer(servers={"shop": server("plain", trusted=True)})
    lost = await owner.call("crash")
    assert lost.code == UNKNOWN_OUTCOME and "'shop'" in lost.message and "the disk is on fire" in lost.message
    assert (await owner.call("crash", idempotent=True)).code == UNKNOWN_OUTCOME
    await asyncio.gather(*(owner.call("orders.get", {"id": 1}) for _ in range(2)))
    assert journal() == ["started", "crash", "started", "crash", "started", "orders.get", "orders.get"]


async def test_a_server_that_died_idle_is_replaced_and_the_call_runs_once(offer, owner, server, journal, tmp_path):
    await offer(servers={"shop": server("plain")})
    await owner.list()
    process = first_process(tmp_path)
    process.kill()
    await until(lambda: not process.is_running())
    assert (await owner.call("orders.get", {"id": 7})).text == "orders.get 7"
    assert journal() == ["started", "started", "orders.get"]


async def test_after_a_timeout_a_server_is_restarted_only_if_it_has_hung(offer, owner, server, journal):
    await offer(servers={"shop": server("plain", read_timeout_seconds=0.5)}, handshake=3)
    for tool in ("ignore", "hang"):
        assert (await owner.call(tool)).code == UNKNOWN_OUTCOME
        assert (await owner.call("orders.get", {"id": 1})).text == "orders.get 1"
    assert journal() == ["started", "ignore", "orders.get", "hang", "started", "orders.get"]


async def test_servers_that_cannot_start_say_why_and_the_others_work(offer, owner, server):
    broken = {
        "exits": (python("import sys; sys.exit('no licence')"), "stderr ended with:\nno licence"),
        "missing": ({"command": "no-such-program"}, "'no-such-program', was not found"),
        "homeless": (server("plain", cwd="nowhere"), "is not a folder"),
        "unset": (server("plain", env={"KEY": "${THREADLINE_TEST_UNSET}"}), "THREADLINE_TEST_UNSET"),
        "endless": (server("plain", "--endless"), "100 pages"),
    }
    await offer(servers={"shop": server("plain")} | {name: entry for name, (entry, _) in broken.items()})
    failures = await asyncio.gather(*(owner.call("pay", toolbox=name) for name in broken))
    for (name, (_, reason)), failure in zip(broken.items(), failures, strict=True):
        assert failure.code == "server_unavailable" and repr(name) in failure.message and reason in failure.message
    assert (await owner.call("orders.get", {"id": 1})).text == "orders.get 1"


async def test_a_mute_server_is_given_up_with_its_last_words(offer, owner):
    mute = "import sys; print('warming up', file=sys.stderr, flush=True); sys.stdin.read()"
    await offer(servers={"mute": python(mute)}, handshake=3)
    failure = await owner.call("pay", toolbox="mute")
    assert failure.code == "server_unavailable" and "'mute'" in failure.message
    assert "within 3 s. Check its entry under mcp.servers. Its stderr ended with:\nwarming up" in failure.message


async def test_a_flood_on_stderr_is_cut_to_its_tail_with_no_part_of_a_secret(offer, owner):
    flood = "import os, sys; sys.exit(os.environ['BANK'] * 500 + ' rejected ' + sys.argv[2])"
    await offer(servers={"shop": python(flood, "--token", "zzzzzzzzzz", env={"BANK": "Q" + "z" * 999})})
    message = (await owner.list()).message
    assert message.endswith("[hidden] rejected [hidden]") and "z" not in message and len(message) < 2500


async def test_a_server_ends_with_the_service_even_in_its_handshake(offer, tmp_path):
    deaf = "import os, time; open('journal', 'w').write(f'started {os.getpid()}'); time.sleep(600)"
    stop = await offer(servers={"shop": python(deaf)})
    await until(lambda: (tmp_path / "journal").exists() and (tmp_path / "journal").read_text())
    process = first_process(tmp_path)
    await stop()
    assert not process.is_running()
