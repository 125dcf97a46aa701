import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from examples.tools.web_search import MAX_REPLY_BYTES, web_search
from threadline import Agent


async def search(request):
    assert request.query["format"] == "json"
    match query := request.query["q"]:
        case "forbidden":
            return web.Response(status=403)
        case "moved":
            raise web.HTTPFound("/search?q=found&format=json")
        case "page":
            return web.Response(text="<html>")
        case "flood":
            return web.Response(body=b" " * (MAX_REPLY_BYTES + 1))
    hits = [{"url": f"http://127.0.0.1/{n}", "title": query, "content": "x" * 900, "score": n} for n in range(9)]
    return web.json_response({"query": query, "results": [{"title": "No address", "content": None}, *hits]})


@pytest.fixture
async def searxng(monkeypatch):
    app = web.Application()
    app.router.add_get("/search", search)
    async with TestServer(app, host="127.0.0.1") as server:
        monkeypatch.setenv("SEARXNG_URL", str(server.make_url("/")))
        yield server


async def test_an_agent_gets_a_bounded_list_of_results(searxng, system):
    await system.start(Agent("researcher", tools=[web_search]))
    run = await system.client.call_tool("researcher", "web_search", {"query": "thé & q=1", "limit": 2})
    assert json.loads(run.output) == [
        {"url": f"http://127.0.0.1/{n}", "title": "thé & q=1", "snippet": "x" * 500} for n in range(2)
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [("forbidden", "search.formats"), ("moved", "302"), ("page", "not a SearXNG"), ("flood", "over the limit")],
)
async def test_a_bad_reply_says_what_to_do(searxng, query, message):
    with pytest.raises(RuntimeError, match=message):
        await web_search(query)


async def test_an_address_that_cannot_be_used_names_its_variable(monkeypatch):
    monkeypatch.setenv("SEARXNG_URL", "/no/address")
    with pytest.raises(RuntimeError, match="Check SEARXNG_URL"):
        await web_search("tea")
