from contextlib import aclosing

import pytest

import threadline_projector.service
from tests.support.provider import calls
from threadline.agents import Agent
from threadline.client import Client
from threadline.errors import InvalidError
from threadline.postgres import listings
from threadline.postgres.listings import Filter, find_thread, list_runs, list_threads
from threadline.postgres.tables import Tables
from threadline.tools import tool


@pytest.fixture
async def tables(system, open_store, database_url):
    """Oldest first: `paris` with two runs, `refund` that waits, and `team` with a child. And another tenant's."""

    @tool(approval=True)
    async def refund() -> str:
        """Refund an order."""
        return "Paid."

    def script(request):
        said = request["messages"][-1]["content"]
        return {"Refund": calls(("refund", {})), "Delegate": calls(("support", {"input": "Hi"}))}.get(said, "Très bien")

    support = Agent("support", tools=[refund])
    await system.start(support, Agent("boss", agents=[support]), script=script)
    client = Client(system.store)
    await client.run("support", "ÉTÉ à Paris (100%)", thread="paris", id="first", user="ann")
    await client.run("support", {"city": "Lyon"}, thread="paris", id="second", user="ann")
    await client.run("support", "Refund", thread="refund", id="third", user="bob")
    await client.run("boss", "Delegate", thread="team", id="fourth")
    await Client(system.store, "other").run("support", "Paris", thread="paris", id="theirs", user="eve")
    tables = Tables(database_url, system.store.subjects.namespace, "test")
    async with threadline_projector.service.serve(await open_store(), database_url), aclosing(tables):
        await tables.catch_up(system.store)
        yield tables


async def pages(listing, tables, limit=50, **where):
    found, after = [], None
    while True:
        items, after = await listing(tables, "default", Filter(**where), after=after, limit=limit)
        found.append([each.id for each in items])
        if after is None:
            return found


async def test_threads_and_runs_are_listed_newest_first_and_filtered(tables):
    paris, refund = [await find_thread(tables, "default", each) for each in ("paris", "refund")]
    assert (paris.title, paris.runs, paris.status, paris.user) == ("ÉTÉ à Paris (100%)", 2, "completed", "ann")
    assert paris.usage.input_tokens > 0
    assert await find_thread(tables, "other", "refund") is None

    for where, threads, runs in [
        ({}, "team refund paris", "fourth third second first"),
        ({"text": "été À paris (100%"}, "paris", "first"),
        ({"text": "lyon"}, "paris", "second"),
        ({"text": "TRÈS"}, "team paris", "fourth second first"),
        ({"text": "P.ris"}, "", ""),
        ({"text": "\\'{x}%s["}, "", ""),
        ({"agent": "boss"}, "team", "fourth"),
        ({"user": "ann"}, "paris", "second first"),
        ({"user": "eve"}, "", ""),
        ({"status": "waiting"}, "refund", "third"),
        ({"run": "second"}, "paris", "second"),
        ({"thread": "paris"}, "paris", "second first"),
        ({"since": refund.created_at}, "team refund", "fourth third"),
        ({"until": refund.created_at}, "paris", "second first"),
    ]:
        assert await pages(list_threads, tables, **where) == [threads.split()], where
        assert await pages(list_runs, tables, **where) == [runs.split()], where

    everything = (await list_threads(tables, "default", Filter(children=True))).items
    assert [each.parent_thread for each in everything] == [None, "team", None, None]


async def test_a_page_looks_at_a_bounded_number_of_rows_and_the_next_goes_on_from_there(tables, monkeypatch):
    assert await pages(list_threads, tables, 2) == [["team", "refund"], ["paris"]]
    assert await pages(list_runs, tables, 2) == [["fourth", "third"], ["second", "first"]]

    monkeypatch.setattr(listings, "MAX_SCAN", 2)
    assert await pages(list_runs, tables, user="ann") == [[], ["second"], ["first"]]


@pytest.mark.parametrize(
    ("where", "after"),
    [({"text": "\0"}, None), ({"status": "odd"}, None), ({"since": float("nan")}, None), ({}, "é"), ({}, "W10")],
)
async def test_what_postgres_would_refuse_is_refused_first(where, after):
    with pytest.raises(InvalidError):
        await list_threads(Tables(None, "none", "test"), "default", Filter(**where), after=after)
