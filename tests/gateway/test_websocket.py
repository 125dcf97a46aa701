import asyncio
import json
import threading
import tracemalloc

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.gateway.talking import STREAM, frames, metric, others_open, start
from tests.support.provider import Reply
from tests.support.waiting import until
from threadline.agents import Agent
from threadline.calls import Delta
from threadline.client import Client
from threadline.core.thread import Address
from threadline.core.values import MAX_VALUE_BYTES, encode
from threadline_gateway import app, door, server, websocket
from threadline_gateway.policy import Policy


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.heard = []

    async def ask(self, type, **fields):
        await self.connection.send(json.dumps({"type": type, "ref": (ref := f"ref-{len(self.heard)}"), **fields}))
        return await self.hear(lambda message: message.get("ref") == ref)

    async def hear(self, is_wanted):
        while not (found := list(filter(is_wanted, self.heard))):
            self.heard.append(json.loads(await self.connection.recv()))
        return found[0]

    async def event(self, thread, type):
        found = await self.hear(lambda each: each.get("thread") == thread and each.get("event", {}).get("type") == type)
        return found["event"]

    def events(self, thread):
        return [each["event"] for each in self.heard if each["type"] == "event" and each["thread"] == thread]


@pytest.fixture
def open_socket(exits):
    async def open_socket(http, key=None, **options):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        url = f"ws://127.0.0.1:{http.base_url.port}/v1/ws"
        connecting = connect(url, additional_headers=headers, proxy=None, close_timeout=1, **options)
        return Socket(await exits.enter_async_context(connecting))

    return open_socket


async def logged(http, thread):
    return (await http.get(f"/v1/threads/{thread}/events")).json()["events"]


async def test_one_socket_starts_follows_answers_and_cancels_on_several_threads(refunds, http, open_socket):
    socket = await open_socket(http)
    for thread, order in (("a", 1), ("b", 2)):
        assert (await socket.ask("follow", thread=thread))["type"] == "reply"
        run = (await socket.ask("start", agent="support", input=[order], thread=thread, id="r"))["run"]
        assert (run["thread"], run["id"]) == (thread, "r")

    asked = await socket.hear(
        lambda each: each.get("thread") == "a" and each.get("event", {}).get("effect", {}).get("kind") == "ask"
    )
    await socket.ask("answer", thread="a", waiting=asked["event"]["effect"]["id"], approve=True)
    assert (await socket.ask("cancel", thread="b", run="r"))["run"]["status"] == "cancelled"
    assert (await socket.event("a", "run.completed"))["output"] == "All done."
    await socket.event("b", "run.cancelled")
    assert refunds == [1]
    assert [socket.events(each) for each in "ab"] == [await logged(http, each) for each in "ab"]

    await socket.ask("unfollow", thread="a")
    before = socket.events("a")
    await start(http, thread="a")
    await start(http, thread="b")
    await socket.event("b", "run.completed")
    assert socket.events("a") == before


async def test_a_client_rejoins_through_another_gateway_in_the_middle_of_an_answer(system, open_gateway, open_socket):
    second, third = threading.Event(), threading.Event()
    await system.start(Agent("support"), script=lambda request: Reply(["One ", second, "two ", third, "three."]))
    closing, other = await open_gateway(), await open_gateway()
    before = await open_socket(closing)
    await before.ask("follow", thread="t")
    await before.ask("start", agent="support", input="Count", thread="t", id="r")
    assert (await before.hear(lambda each: each["type"] == "delta"))["text"] == "One "
    await closing.stop_gateway()
    with pytest.raises(ConnectionClosed, match="1012"):
        await before.hear(lambda each: False)

    last, after = before.events("t")[-1]["id"], await open_socket(other)
    await after.ask("follow", thread="t", after=last)
    async with other.stream("GET", "/v1/threads/t/events?run=r", headers=STREAM | {"last-event-id": str(last)}) as sse:
        assert (await other.get("/v1/threads/t/runs/r")).json()["status"] == "running"
        second.set()
        assert (await after.hear(lambda each: each["type"] == "delta"))["text"] == "two "
        third.set()
        streamed = [data async for _, data in frames(sse)]

    assert (await after.event("t", "run.completed"))["output"] == "One two three."
    assert before.events("t") + after.events("t") == await logged(other, "t")
    assert streamed[0]["text"] == "two "
    assert [each for each in streamed if "id" in each] == after.events("t")
    assert len(system.provider.requests) == 1


async def test_each_message_needs_its_role_and_stays_in_its_tenant(system, refunds, key, open_gateway, open_socket):
    secrets = [await key(role, tenant="acme") for role in ("run", "read", "approve")] + [await key("admin")]
    http = await open_gateway()
    chatter, reader, approver, outsider = [await open_socket(http, each) for each in secrets]
    (item,) = (await Client(system.store, "acme").run("support", [17], thread="t", id="r")).waiting
    approval = {"thread": "t", "waiting": item.id, "approve": True}

    for socket, type, fields, status in [
        (chatter, "answer", approval, 403),
        (chatter, "follow", {"thread": "t", "held": True}, 403),
        (reader, "answer", approval, 403),
        (reader, "cancel", {"thread": "t", "run": "r"}, 403),
        (reader, "start", {"agent": "support", "input": "Hi"}, 403),
        (approver, "start", {"agent": "support", "input": "Hi"}, 403),
        (outsider, "answer", approval, 404),
        (outsider, "cancel", {"thread": "t", "run": "r"}, 404),
    ]:
        assert (await socket.ask(type, **fields))["status"] == status, (type, fields)
    assert refunds == []

    for socket in (outsider, reader):
        await socket.ask("follow", thread="t")
    await approver.ask("answer", **approval)
    await reader.event("t", "run.completed")
    assert refunds == [17]
    assert '"by": "key-3"' in json.dumps(reader.events("t"))
    await outsider.ask("unfollow", thread="t")
    assert outsider.events("t") == []


async def test_a_refused_handshake_says_why(key, open_gateway, open_socket, monkeypatch):
    async def refusal(*arguments, **options):
        with pytest.raises(InvalidStatus) as raised:
            await open_socket(*arguments, **options)
        response = raised.value.response
        assert response.headers["content-type"] == "application/problem+json"
        assert json.loads(response.body)["status"] == response.status_code
        return response.status_code

    assert await refusal(await open_gateway(), origin="https://site.example") == 403
    secret = await key("run")
    http = await open_gateway()
    assert await refusal(http) == await refusal(http, "wrong") == 401

    browser = await open_socket(http, subprotocols=["threadline.v1", f"bearer.{secret}"])
    assert browser.connection.subprotocol == "threadline.v1"
    monkeypatch.setattr(app, "MAX_OPEN_REQUESTS", 1)
    assert await refusal(http, secret) == 503


async def test_revoking_a_key_closes_its_socket(store, key, open_gateway, open_socket, monkeypatch):
    monkeypatch.setattr(door, "RECHECK_SECONDS", 0.01)
    secret = await key("run")
    socket = await open_socket(await open_gateway(), secret)
    await Client(store).revoke_key("key-1")

    with pytest.raises(ConnectionClosed, match="1012"):
        await socket.connection.recv()


async def test_each_message_counts_against_the_rate_limit(open_gateway, open_socket):
    socket = await open_socket(await open_gateway(policy=Policy.model_construct(rate_limit=1)))
    refused = await socket.ask("follow", thread="t")

    assert (refused["status"], refused["retry_after"] > 1) == (429, True)


async def test_a_bad_message_gets_a_problem_and_only_a_huge_one_closes_the_socket(
    store, http, open_socket, monkeypatch
):
    monkeypatch.setattr(websocket, "MAX_FOLLOWED", 2)
    socket = await open_socket(http)
    for text in ("", "[]", b"\xff", '{"ref": {}}', '{"type": "start", "input": ' + "[" * 100_000):
        await socket.connection.send(text)
        assert json.loads(await socket.connection.recv())["status"] == 422

    for type, fields, status, words in [
        ("dance", {}, 422, "start, follow"),
        ("start", {"agent": "support", "input": "Hi", "wait": 1}, 422, "unknown field `wait`"),
        ("start", {"agent": "nobody", "input": "Hi"}, 404, "nobody"),
        ("follow", {"thread": ""}, 422, "thread id"),
        ("answer", {"thread": "t", "waiting": "w", "approve": "1"}, 422, "approve"),
    ]:
        problem = await socket.ask(type, **fields)
        assert (problem["status"], words in problem["detail"]) == (status, True), problem

    await store.bus.append(store.subjects.log(Address("default", "damaged")), b"not a commit")
    await socket.ask("follow", thread="damaged")
    assert "not a commit" in (await socket.hear(lambda each: each.get("thread") == "damaged"))["detail"]
    assert [(await socket.ask("follow", thread=each)).get("status") for each in "abac"] == [None, None, None, 409]

    with pytest.raises(ConnectionClosed):
        await socket.connection.send("x" * (MAX_VALUE_BYTES + 1))
        await socket.connection.recv()
    await until(others_open(http, 0))
    assert await metric(http, "threadline_gateway_open_streams") == 0


async def flood(store, thread):
    """60 MB of tokens."""
    delta = encode(Delta("r", "1", 1, "text", "x" * 100_000))
    for _ in range(600):
        await store.bus.publish(store.subjects.deltas(Address("default", thread)), delta)
        await store.registry.knows("a round trip, which paces the flood")
        await asyncio.sleep(0)


async def test_a_client_that_does_not_read_holds_little_memory_and_delays_nobody(system, refunds, http, open_socket):
    slow, quick = await open_socket(http, max_queue=1), await open_socket(http)
    await slow.ask("follow", thread="t")
    tracemalloc.start()
    try:
        await flood(system.store, "t")
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 15_000_000

    await quick.ask("follow", thread="t")
    await quick.ask("start", agent="support", input="Hi", thread="t")
    await quick.event("t", "run.completed")

    await slow.event("t", "run.completed")
    assert slow.events("t") == quick.events("t") == await logged(http, "t")
    assert 0 < sum(each["type"] == "delta" for each in slow.heard) < 300


async def test_clients_that_do_not_read_cannot_keep_a_gateway_from_closing(
    store, open_gateway, open_socket, monkeypatch
):
    monkeypatch.setattr(server, "STUCK_SECONDS", 0.05)
    http = await open_gateway(drain=3600)
    await (await open_socket(http, max_queue=1)).ask("follow", thread="t")
    async with http.stream("GET", "/v1/threads/t/events", headers=STREAM):
        await flood(store, "t")
        async with asyncio.timeout(30):
            await http.stop_gateway()
