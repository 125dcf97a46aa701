import asyncio
from contextlib import asynccontextmanager

import httpx2
import jsonschema
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from tests.gateway.talking import others_open
from tests.support.waiting import until
from threadline.store.registry import AgentInfo

both_versions = pytest.mark.parametrize("mode", ["auto", "legacy"])


class Balancer(httpx2.AsyncHTTPTransport):
    """Sends each request to the next gateway in turn."""

    def __init__(self, gateways):
        super().__init__()
        self.gateways = gateways

    async def handle_async_request(self, request):
        self.gateways.append(self.gateways.pop(0))
        request.url = request.url.copy_with(port=self.gateways[-1].base_url.port)
        return await super().handle_async_request(request)


@asynccontextmanager
async def connect(gateways, key="none", **options):
    gateways = gateways if isinstance(gateways, list) else [gateways]
    headers = {"authorization": f"Bearer {key}"}
    async with (
        httpx2.AsyncClient(transport=Balancer(gateways), headers=headers, timeout=60, trust_env=False) as http,
        mcp.Client(streamable_http_client(f"{gateways[0].base_url}/mcp", http_client=http), **options) as client,
    ):
        yield client


def place(result):
    return {name: result.structured_content[name] for name in ("thread", "run")}


def text(result):
    return result.content[0].text


def person(*responses):
    """Fills in these forms in turn, and remembers what they said."""
    left = list(responses)

    async def fill(context, params):
        fill.asked.append(params.message)
        response = left.pop(0)
        return (
            ElicitResult(action=response)
            if isinstance(response, str)
            else ElicitResult(action="accept", content=response)
        )

    fill.asked = []
    return fill


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
async def test_agents_are_typed_tools_on_any_gateway(system, shop, open_gateway, mode, version):
    async with connect([await open_gateway(), await open_gateway()], mode=mode) as client:
        assert client.protocol_version == version
        tools = {tool.title or tool.name: tool for tool in (await client.list_tools()).tools}
        order = {"input": {"lines": [{"item": "tea", "count": 2}]}}
        billed = await client.call_tool("bill", order)
        wrong = await client.call_tool("bill", {"input": {"lines": 3}})
        spaced = await client.call_tool(tools["front desk"].name, {"input": "Hi"})
        with pytest.raises(mcp.MCPError, match="no tool"):
            await client.call_tool("threadline.publish", {"input": "Hi"})
        assert "`input`" in text(await client.call_tool("support", {}))

    assert list(tools) == ["bill", "deliver", "front desk", "support", "threadline_continue", "threadline_cancel"]
    assert tools["support"].description == "Helps customers."
    takes, gives = (
        jsonschema.Draft202012Validator(each) for each in (tools["bill"].input_schema, tools["bill"].output_schema)
    )
    assert takes.is_valid(order) and not takes.is_valid({"input": {"lines": [{"item": "tea"}]}})
    assert billed.structured_content["output"] == {"total": 2, **order["input"]}
    assert not gives.is_valid(billed.structured_content | {"output": {"total": "two"}})
    assert (wrong.is_error, wrong.structured_content["error"]["code"]) == (True, "invalid_input")
    assert (text(spaced), " " in tools["front desk"].name) == ("You said: Hi", False)


async def test_a_schema_that_refers_to_itself_still_does(store, http):
    tree = {"type": "object", "properties": {"left": {"$ref": "#"}}, "additionalProperties": False}
    await store.registry.register(AgentInfo("pruner", input_schema=tree))
    async with connect(http) as client:
        takes = jsonschema.Draft202012Validator((await client.list_tools()).tools[0].input_schema)

    assert takes.is_valid({"input": {"left": {"left": {}}}}) and not takes.is_valid({"input": {"left": {"input": {}}}})


@both_versions
async def test_progress_threads_and_idempotency_keys(system, shop, http, mode):
    news = []

    async def hear(progress, total, message):
        news.append((progress, message))

    async with connect(http, mode=mode) as client:
        once = {"threadline/idempotencyKey": "k"}
        first = await client.call_tool("support", {"input": "Tip well"}, progress_callback=hear, meta=once)
        assert await client.call_tool("support", {"input": "Tip well"}, meta=once) == first
        await client.call_tool("support", {"input": "Thanks", "thread": place(first)["thread"]})
        made_up = await client.call_tool("support", {"input": "Hi", "thread": "1"})

    assert (text(first), shop.paid) == ("Heard: Tipped well", ["tip"])
    assert place(first)["thread"] in first.content[1].text
    assert news == list(
        enumerate(["Writing a reply.", "Calling tip.", "The call of tip has ended.", "Writing a reply."], 1)
    )
    assert "Tip well" in str(system.provider.requests[-1])
    assert made_up.is_error and "no thread" in text(made_up)


@both_versions
async def test_a_call_outlives_its_gateway(system, shop, open_gateway, mode):
    one, two = await open_gateway(), await open_gateway()
    gateways = [one]
    async with connect(gateways, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool("support", {"input": "Tip slowly"}))
        await until(lambda: shop.paid)
        gateways[:] = [two]
        await one.stop_gateway()
        await until(others_open(two, 1))
        shop.go_on.set()

        assert (text(await calling), shop.paid) == ("Tipped at last.", ["tip"])


@both_versions
async def test_a_client_that_gives_up_does_not_end_the_run(system, shop, http, mode):
    call = {"name": "support", "arguments": {"input": "Tip slowly"}, "meta": {"threadline/idempotencyKey": "k"}}
    async with connect(http, mode=mode) as client:
        calling = asyncio.create_task(client.call_tool(**call))
        await until(lambda: shop.paid)
        calling.cancel()
    await until(others_open(http, 0))
    shop.go_on.set()

    async with connect(http, mode=mode) as client:
        assert (text(await client.call_tool(**call)), shop.paid) == ("Tipped at last.", ["tip"])


@both_versions
async def test_a_model_can_answer_and_cancel_but_never_approve(system, shop, http, mode):
    async with connect(http, mode=mode) as client:
        asked = await client.call_tool("support", {"input": "Ask"})
        again = await client.call_tool("threadline_continue", place(asked) | {"answer": "Red"})
        done = await client.call_tool("support", {"input": "Large", "thread": place(asked)["thread"]})
        assert [text(each) for each in (asked, again, done)] == ["Which colour?", "Which size?", "Heard: Large"]

        waits = await client.call_tool("support", {"input": "Refund"})
        assert (waits.is_error, waits.structured_content["status"]) == (False, "waiting")
        for attempt in ({"answer": "Yes"}, {"answer": {"approve": True}}, {"approve": True}):
            assert (await client.call_tool("threadline_continue", place(waits) | attempt)).is_error
        assert shop.paid == []
        await system.client.answer(place(waits)["thread"], waits.structured_content["waiting"][0]["id"], approve=True)
        assert text(await client.call_tool("threadline_continue", place(waits))) == "Heard: Paid"

        unwanted = await client.call_tool("support", {"input": "Refund"})
        cancelled = await client.call_tool("threadline_cancel", place(unwanted))
        assert (cancelled.is_error, cancelled.structured_content["status"]) == (False, "cancelled")


async def test_the_hosts_person_fills_in_forms(system, shop, open_gateway, key):
    secret = await key("run", "approve")
    fill = person(
        {"answer": "Blue"}, {"street": "Elm", "floor": 2}, "cancel", "decline", {"approve": False}, {"approve": True}
    )
    async with connect([await open_gateway(), await open_gateway()], secret, elicitation_callback=fill) as client:
        assert text(await client.call_tool("support", {"input": "Ask"})) == "Heard: Blue"
        assert text(await client.call_tool("deliver", {"input": "Tea"})) == "Tea to Elm, floor 2"
        refunds = [await client.call_tool("support", {"input": "Refund"}) for _ in range(4)]

    assert [each.structured_content["status"] for each in refunds] == ["waiting", *["completed"] * 3]
    assert (text(refunds[-1]), shop.paid) == ("Heard: Paid", [17])
    assert fill.asked[-1] == 'May support call refund? Arguments: {"order":17}'
    assert "by='key-1'" in str(await system.events(place(refunds[-1])["thread"]))


async def test_a_key_that_may_only_run_cannot_approve_and_another_tenant_sees_nothing(system, shop, http, key):
    boss, chatter, stranger = await key("admin"), await key("run"), await key("admin", tenant="acme")
    await system.client.set_agent("secret", {"instruction": "Hush.", "model": "generic.scripted"})
    call = {"name": "support", "arguments": {"input": "Refund"}, "meta": {"threadline/idempotencyKey": "k"}}
    async with connect(http, boss, elicitation_callback=person()) as client:
        form = await client.session.call_tool(**call, allow_input_required=True)
        assert "secret" in [tool.name for tool in (await client.list_tools()).tools]
    yes = ElicitResult(action="accept", content={"approve": True})
    approval = {"request_state": form.request_state, "input_responses": dict.fromkeys(form.input_requests, yes)}

    async with connect(http, chatter, elicitation_callback=(fill := person())) as client:
        waits = await client.call_tool(**call)
        assert (waits.structured_content["status"], fill.asked) == ("waiting", [])
        with pytest.raises(mcp.MCPError, match="role approve"):
            await client.call_tool(**call, **approval)
    async with connect(http, stranger) as client:
        assert "secret" not in [tool.name for tool in (await client.list_tools()).tools]
        for result in (
            await client.call_tool(**call, **approval),
            await client.call_tool("threadline_continue", place(waits)),
            await client.call_tool("threadline_cancel", place(waits)),
            await client.call_tool("support", {"input": "Hi", "thread": place(waits)["thread"]}),
        ):
            assert result.is_error and "refund" not in text(result)
    assert ((await system.client.get(*place(waits).values())).status, shop.paid) == ("waiting", [])


async def test_malformed_requests_get_the_protocols_errors(http, key):
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    modern = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "a"}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "a", "_meta": meta}}
    for body, headers, expected in [
        ([call], {}, (400, -32600)),
        (call | {"jsonrpc": "1.0"}, {}, (400, -32600)),
        (call, {}, (400, -32020)),
        (call, modern | {"mcp-name": "b"}, (400, -32020)),
        (call, modern | {"mcp-name": "=?base64?YQ==?="}, (200, -32602)),
        (call | {"params": {}}, modern, (400, -32602)),
        (call | {"params": {}}, {"mcp-protocol-version": "1999-01-01"}, (400, -32022)),
        (call | {"params": {"name": 5}}, {}, (200, -32602)),
        (call | {"method": "ping"}, modern | {"mcp-method": "ping"}, (404, -32601)),
    ]:
        reply = await http.post("/mcp", json=body, headers=headers)
        assert (reply.status_code, reply.json()["error"]["code"]) == expected, reply.text
    assert (await http.post("/mcp", content=b"{")).json()["error"]["code"] == -32700
    assert (await http.get("/mcp")).status_code == (await http.delete("/mcp")).status_code == 405
    assert (await http.get("/mcp", headers={"last-event-id": "7"})).status_code == 400

    await key("run")
    refused = await http.post("/mcp", json=call)
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
