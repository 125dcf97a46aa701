import asyncio
import threading
from urllib.parse import quote

import pytest

from tests.gateway.talking import detail, others_open, start
from tests.support.provider import Reply
from tests.support.waiting import until
from threadline.agents import Agent
from threadline.core.values import MAX_VALUE_BYTES
from threadline_gateway import runs


async def test_a_run_that_is_waited_for_comes_back_with_its_output(refunds, http):
    run = await start(http, user="ann", metadata={"plan": "gold"})

    assert (run["status"], run["output"], run["error"], run["waiting"]) == ("completed", "All done.", None, [])
    assert (run["user"], run["metadata"]) == ("ann", {"plan": "gold"})
    assert run["usage"] == {
        "input_tokens": 10,
        "output_tokens": 5,
        "cost": None,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
    }
    assert (await http.get(f"/v1/threads/{run['thread']}/runs/{run['id']}")).json() == run


async def test_a_run_that_no_worker_has_seen_is_known_to_every_gateway(system, refunds, http, open_gateway):
    await system.stop("agent")
    await start(http, thread="t", id="r", wait=None)
    other = await open_gateway()

    assert (await other.get("/v1/threads/t/runs/r")).json()["status"] == "queued"
    await system.add("agent")
    assert (await other.get("/v1/threads/t/runs/r?wait=30")).json()["status"] == "completed"


async def test_an_id_gives_one_run_and_refuses_another_input(system, refunds, http):
    first, second = await asyncio.gather(start(http, id="once"), start(http, id="once"))

    assert first == second
    assert len(system.provider.requests) == 1
    other = await http.post("/v1/runs", json={"agent": "support", "input": "Else", "id": "once"})
    assert "Use a new id" in detail(other, 409)


async def test_an_approval_takes_one_answer(refunds, http):
    run = await start(http, [17], thread="t", id="r")
    (item,) = run["waiting"]
    assert (run["status"], item["kind"], item["arguments"]) == ("waiting", "approval", {"order": 17})
    path = f"/v1/threads/t/answers/{item['id']}"

    for misfit in ({"text": "yes"}, {"approve": "true"}, {"approve": 1}, {"approve": True, "why": "x"}, {}):
        detail(await http.post(path, json=misfit), 422)
    assert refunds == []
    for _ in range(2):
        assert (await http.post(path, json={"approve": True})).json()["waiting"] == []
    assert "different answer" in detail(await http.post(path, json={"approve": False}), 409)
    assert (await http.get("/v1/threads/t/runs/r?wait=30")).json()["status"] == "completed"
    assert refunds == [17]


async def test_a_cancelled_run_takes_no_answer(refunds, http):
    (item,) = (await start(http, [17], thread="t", id="r"))["waiting"]

    assert (await http.post("/v1/threads/t/runs/r/cancel")).json()["status"] == "cancelled"
    detail(await http.post(f"/v1/threads/t/answers/{item['id']}", json={"approve": True}), 409)


@pytest.mark.parametrize("id", ["a/b//c/", "%2F 100%", "..", " a.b * > ?#+", "会話/🙂", "x/runs/y"])
async def test_any_id_works_percent_encoded_in_a_path(refunds, http, id):
    run = await start(http, thread=id, id=id)
    encoded = quote(id, safe="").replace(".", "%2E")

    assert (run["thread"], run["id"]) == (id, id)
    assert (await http.get(f"/v1/threads/{encoded}/runs/{encoded}")).json() == run
    events = (await http.get(f"/v1/threads/{encoded}/events", params={"run": id})).json()["events"]
    assert events[-1]["run"] == id


async def test_what_does_not_exist_is_a_404_that_helps(refunds, http):
    assert "The agents are: support" in detail(await http.post("/v1/runs", json={"agent": "x", "input": 1}), 404)
    assert "no run 'r'" in detail(await http.get("/v1/threads/t/runs/r?wait=30"), 404)
    assert "no run 'r'" in detail(await http.post("/v1/threads/t/runs/r/cancel"), 404)
    assert "'w'" in detail(await http.post("/v1/threads/t/answers/w", json={"approve": True}), 404)
    assert "no thread 't'" in detail(await http.get("/v1/threads/t/events"), 404)
    assert "GET / lists" in detail(await http.get("/v2"), 404)
    assert "GET / lists" in detail(await http.delete("/v1/runs"), 405)


def run_with(rest):
    return b'{"agent": "support", "input": %b}' % rest


async def test_a_bad_request_is_a_422_that_says_why(refunds, http):
    bodies = {
        b"": "must be JSON",
        b"{'agent': 1}": "must be JSON",
        b"[]": "Expected `object`",
        b'{"agent": "support"}': "`input`",
        run_with(b'1, "thred": "t"'): "unknown field `thred`",
        run_with(b'"\xff"'): "UTF-8",
        run_with(b'"\\ud800"'): "must be JSON",
        run_with(b"1e999"): "out of range",
        run_with(b"9" * 5000): "out of range",
        run_with(b"[" * 40 + b"]" * 40): "limit of 32",
        run_with(b"[" * 100_000 + b"]" * 100_000): "limit of 32",
        run_with(b'1, "wait": 3601'): "3600",
        run_with(b'1, "wait": -1'): "wait",
        run_with(b'1, "thread": ""'): "thread id",
        run_with(b'1, "id": "a\\u0000"'): "control characters",
        run_with(b'1, "user": "%b"' % (b"u" * 257)): "256 bytes",
    }
    for body, reason in bodies.items():
        assert reason in detail(await http.post("/v1/runs", content=body), 422)
    paths = {
        "/v1/threads/%FF/runs/r": "UTF-8",
        "/v1/threads/t/runs/%00": "control characters",
        "/v1/threads/t/runs/r?wait=nan": "3600",
        "/v1/threads/t/runs/r?wait=soon": "3600",
        "/v1/threads/t/events?after=-1": "whole number",
        "/v1/threads/t/events?after=" + "9" * 5000: "whole number",
        "/v1/threads/t/events?limit=0": "from 1 to",
        "/v1/threads/t/events?run=%0A": "control characters",
        "/v1/waiting?after=';--": "earlier page",
    }
    for path, reason in paths.items():
        assert reason in detail(await http.get(path), 422)


async def test_no_depth_of_nesting_gets_past_the_limit(refunds, http):
    for depth in range(900, 1001, 3):
        body = run_with(b"[" * depth + b"]" * depth + b', "id": "r"')
        assert "limit of 32" in detail(await http.post("/v1/runs", content=body), 422)


async def test_a_body_over_the_limit_is_refused_unread_and_one_under_it_runs(refunds, http):
    reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
    writer.write(b"POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (MAX_VALUE_BYTES + 1))
    assert (await reader.readline()).startswith(b"HTTP/1.1 413")
    writer.close()

    async def of_no_declared_length():
        for _ in range(9):
            yield b" " * 1024 * 1024

    assert str(MAX_VALUE_BYTES) in detail(await http.post("/v1/runs", content=of_no_declared_length()), 413)
    assert (await start(http, "x" * 1_500_000))["status"] == "completed"


@pytest.fixture
async def held_reply(system, monkeypatch):
    monkeypatch.setattr(runs, "BRIEF_SECONDS", 0.01)
    release = threading.Event()
    await system.start(Agent("support"), script=lambda request: Reply("At last.", delay=release))
    yield release
    release.set()


async def test_a_client_that_stops_waiting_frees_its_request_and_not_its_run(system, held_reply, http):
    waiter = asyncio.create_task(start(http, thread="t", id="r", wait=3600))
    await until(lambda: system.provider.requests)
    waiter.cancel()
    await until(others_open(http, 0))

    held_reply.set()
    assert (await http.get("/v1/threads/t/runs/r?wait=30")).json()["output"] == "At last."


async def test_a_closing_gateway_answers_its_waiters_with_the_run_as_it_stands(system, held_reply, http):
    waiter = asyncio.create_task(start(http, wait=3600))
    await until(lambda: system.provider.requests)
    await http.stop_gateway()

    assert (await waiter)["status"] == "running"
