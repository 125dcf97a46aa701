import asyncio
import io
import json
from datetime import UTC, datetime

import httpx
import pytest

from tests.gateway.talking import detail, start
from threadline.archive import exporting
from threadline.client import Client
from threadline.errors import UnavailableError
from threadline_gateway import threads
from threadline_gateway.openapi import document

THREAD = "/v1/threads/a%2Fb"


async def test_threads_and_runs_are_listed_as_soon_as_they_are_known(
    system, refunds, open_gateway, start_projector, database_url
):
    await start_projector()
    http = await open_gateway(database_url=database_url)
    await Client(system.store, "other").run("support", "Hello", thread="theirs")
    await start(http, "Hello there", thread="a/b", id="one", user="ann")
    await start(http, [17], thread="c", id="two")

    async def ids(path, **params):
        page = (await http.get(path, params=params)).json()
        return [each["id"] for each in page[path.rpartition("/")[2]]], page["next"]

    first, after = await ids("/v1/threads", limit=1)
    assert (first, await ids("/v1/threads", after=after)) == (["c"], (["a/b"], None))
    assert await ids("/v1/threads", q="HELLO") == await ids("/v1/threads", user="ann") == (["a/b"], None)
    assert await ids("/v1/runs", status="waiting", agent="support") == (["two"], None)
    assert await ids(THREAD + "/runs") == (["one"], None)
    assert await ids(THREAD + "/runs", status="failed") == ([], None)

    waits = (await http.get("/v1/threads/c")).json()
    assert (waits["status"], waits["title"], waits["runs"]) == ("waiting", "[17]", 1)
    assert await ids("/v1/runs", since=waits["created_at"]) == (["two"], None)
    until = datetime.fromtimestamp(waits["created_at"], UTC).isoformat()
    assert [run["id"] for run in (await http.get(f"/v1/runs?until={until}")).json()["runs"]] == ["one"]

    for path in ("", "/runs", "/history", "/export", "/checkpoints"):
        assert "no thread 'theirs'" in detail(await http.get("/v1/threads/theirs" + path), 404)
    for name, value in {"since": "2030-01-31", "until": "inf", "status": "odd", "after": "x", "limit": 501}.items():
        assert f"`{name}`" in detail(await http.get("/v1/threads", params={name: value}), 422)


async def test_history_comes_in_pages_and_as_it_was(system, refunds, http, monkeypatch):
    await start(http, "One", thread="a/b")
    then = len((await http.get(THREAD + "/events")).json()["events"])
    await start(http, "Two", thread="a/b")

    async def page(**params):
        found = (await http.get(THREAD + "/history", params=params)).json()
        return [message["parts"][0]["text"] for message in found["messages"]], found["total"], found["next"]

    assert await page(limit=3) == (["One", "All done.", "Two"], 4, 3)
    assert await page(after=3) == (["All done."], 4, None)
    assert await page(after=9) == ([], 4, None)
    assert await page(at=then) == (["One", "All done."], 2, None)
    monkeypatch.setattr(threads, "MAX_VALUE_BYTES", 1)
    assert await page() == (["One"], 4, 1)


async def test_a_checkpoint_is_saved_forked_from_and_deleted(system, refunds, http):
    await start(http, "One", thread="a/b")
    saved = (await http.put(THREAD + "/checkpoints/early")).json()
    await start(http, "Two", thread="a/b")

    assert "Replace it" in detail(await http.put(THREAD + "/checkpoints/early"), 409)
    assert saved in (await http.get(THREAD + "/checkpoints")).json()["checkpoints"]
    assert len((await http.get(THREAD + "/checkpoints/early")).json()["history"]) == 2

    fork = {"checkpoint": "early", "to": "other", "message": "Uno", "wait": 30}
    run = (await http.post(THREAD + "/forks", json=fork)).json()
    assert (run["thread"], run["status"]) == ("other", "completed")
    assert [message.text for message in await system.client.history("other")] == ["Uno", "All done."]
    assert "only one" in detail(await http.post(THREAD + "/forks", json=fork | {"at": 1}), 422)

    assert [(await http.delete(THREAD + "/checkpoints/early")).json()["found"] for _ in range(2)] == [True, False]


async def test_an_export_is_an_archive_and_one_that_fails_is_cut_off(system, refunds, http, monkeypatch):
    await start(http, thread="a/b")
    reply = await http.get(THREAD + "/export")

    assert reply.headers["content-type"] == "application/x-ndjson"
    assert reply.content == b"".join([line async for line in system.client.export("a/b")])
    await system.client.import_archive(io.BytesIO(reply.content))

    def fail(count):
        raise UnavailableError("NATS is down.")

    monkeypatch.setattr(exporting, "End", fail)
    with pytest.raises(httpx.RemoteProtocolError):
        await http.get(THREAD + "/export")


async def test_the_gateway_serves_its_own_document(http):
    assert (await http.get("/openapi.json")).json() == json.loads(json.dumps(document()))


async def test_even_malformed_http_gets_a_problem(http):
    reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
    writer.write(b"not HTTP\r\n\r\n")
    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    writer.close()

    assert b"application/problem+json" in head
    assert json.loads(body)["status"] == 400
