import asyncio
import json
import threading
import tracemalloc

from tests.gateway.talking import STREAM, frames, metric, others_open, start
from tests.support.provider import Reply
from tests.support.waiting import until
from threadline.agents import Agent
from threadline.calls import Delta
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline_gateway import sse

EVENTS = "/v1/threads/t/events"


async def test_pages_add_up_to_the_threads_events(system, refunds, http):
    await start(http, thread="t", id="first")
    await start(http, thread="t")
    seen, after = [], 0
    while after is not None:
        page = (await http.get(EVENTS, params={"after": after, "limit": 4})).json()
        assert 1 <= len(page["events"]) <= 4
        seen, after = seen + page["events"], page["next"]

    assert seen == json.loads(encode([entry.as_dict() async for entry in system.client.events("t")]))
    until_first = (await http.get(EVENTS, params={"run": "first"})).json()["events"]
    assert until_first == [event for event in seen if event["run"] == "first"]


async def test_a_stream_dropped_mid_answer_resumes_with_only_what_it_missed(system, http, open_gateway):
    release = threading.Event()
    await system.start(Agent("support"), script=lambda request: Reply(["Half ", release, "and half."]))
    seen = []
    async with http.stream("GET", f"{EVENTS}?run=r", headers=STREAM) as reply:
        await start(http, thread="t", id="r", wait=0)
        async for id, data in frames(reply):
            if data["type"] == "delta":
                assert (id, data["kind"], data["text"], data["run"]) == (None, "text", "Half ", "r")
                break
            seen.append((id, data))
    release.set()
    assert (await http.get("/v1/threads/t/runs/r?wait=30")).json()["output"] == "Half and half."

    other = await open_gateway()
    reply = await other.get(f"{EVENTS}?run=r&after=1", headers=STREAM | {"last-event-id": str(seen[-1][0])})
    seen += [each async for each in frames(reply)]
    assert seen == [(event["id"], event) for event in (await http.get(EVENTS)).json()["events"]]
    assert seen[-1][1]["type"] == "run.completed"

    again = await other.get(f"{EVENTS}?run=r", headers=STREAM | {"last-event-id": str(seen[-1][0])})
    assert again.status_code == 204


async def test_no_text_breaks_the_framing(refunds, http):
    text = "a\r\n\r\nid: 999\ndata: {}\n\n"
    await start(http, text, thread="t", id="r")
    reply = await http.get(f"{EVENTS}?run=r", headers=STREAM)

    assert reply.headers["content-type"].startswith("text/event-stream")
    assert b"\r" not in reply.content
    received = [each async for each in frames(reply)]
    assert [id for id, _ in received] == list(range(1, len(received) + 1))
    assert received[0][1]["input"] == text


async def test_a_quiet_stream_is_kept_alive_until_the_gateway_closes(http, monkeypatch):
    monkeypatch.setattr(sse, "KEEP_ALIVE_SECONDS", 0.01)
    async with http.stream("GET", EVENTS, headers=STREAM) as reply:
        lines = reply.aiter_lines()
        assert [await anext(lines) for _ in range(6)] == [": keep-alive", ""] * 3
        await http.stop_gateway()
        assert {line async for line in lines} <= {": keep-alive", ""}


async def test_a_damaged_thread_ends_its_stream_with_a_problem(store, http):
    await store.bus.append(store.subjects.log(Address("default", "t")), b"not a commit")
    ((id, data),) = [each async for each in frames(await http.get(EVENTS, headers=STREAM))]

    assert (id, data["type"]) == (None, "problem")
    assert "not a commit" in data["detail"]


async def test_a_client_that_does_not_read_holds_little_memory_and_misses_no_event(system, refunds, http):
    flood = encode(Delta("r", "1", 1, "text", "x" * 100_000))
    async with http.stream("GET", f"{EVENTS}?run=r", headers=STREAM) as reply:
        assert await metric(http, "threadline_gateway_open_streams") == 1
        tracemalloc.start()
        try:
            for _ in range(600):
                await system.store.bus.publish(system.store.subjects.deltas(Address("default", "t")), flood)
                await system.store.registry.knows("a round trip, which paces the flood")
                await asyncio.sleep(0)
            await start(http, thread="t", id="r")
            held, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert held < 15_000_000

        ids = [id async for id, _ in frames(reply) if id]
    assert ids == [event["id"] for event in (await http.get(EVENTS)).json()["events"]]


async def test_a_client_that_leaves_leaves_nothing_behind(http):
    async with http.stream("GET", EVENTS, headers=STREAM):
        await until(others_open(http, 1))
    await until(others_open(http, 0))
    assert await metric(http, "threadline_gateway_open_streams") == 0
