import asyncio

import psycopg
from structlog.testing import capture_logs

from tests.gateway.talking import detail, start
from threadline.client import Client
from threadline.postgres import tables


async def test_the_list_is_never_older_than_what_the_client_was_told(
    system, refunds, open_gateway, start_projector, database_url
):
    await start_projector()
    http = await open_gateway(database_url=database_url)
    await Client(system.store, "another tenant").run("support", [99])
    for order in range(3):
        (item,) = (await start(http, [order], thread="t"))["waiting"]
        assert (await http.get("/v1/waiting")).json() == {"waiting": [item], "next": None}

        await http.post(f"/v1/threads/t/answers/{item['id']}", json={"approve": False})
        assert (await http.get("/v1/waiting")).json() == {"waiting": [], "next": None}


async def test_pages_hold_each_item_once_oldest_first(
    refunds, open_gateway, start_projector, database_url, monkeypatch
):
    await start_projector()
    http = await open_gateway(database_url=database_url)
    items = [item for _ in range(2) for item in (await start(http, [1, 2, 3]))["waiting"]]

    async def pages(limit):
        found, after = [], ""
        while after is not None:
            page = (await http.get("/v1/waiting", params={"limit": limit, "after": after})).json()
            found, after = [*found, page["waiting"]], page["next"]
        return found

    items.sort(key=lambda item: (item["since"], item["id"]))
    assert await pages(2) == [items[:2], items[2:4], items[4:]]
    monkeypatch.setattr(tables, "MAX_VALUE_BYTES", 1)
    assert await pages(100) == [[item] for item in items]


async def test_a_stale_list_is_refused_rather_than_shown(refunds, open_gateway, database_url, monkeypatch):
    monkeypatch.setattr(tables, "CATCH_UP_SECONDS", 0.05)
    http = await open_gateway(database_url=database_url)
    await start(http, [17])

    assert "projector is" in detail(await http.get("/v1/waiting"), 503)


async def test_a_lost_connection_is_replaced_unnoticed(open_gateway, database_url):
    http = await open_gateway(database_url=database_url)
    assert (await http.get("/v1/waiting")).status_code == 200
    with psycopg.connect(database_url) as admin:
        ended = admin.execute(
            "select pg_terminate_backend(pid, 10000) from pg_stat_activity "
            "where application_name = 'threadline-gateway' and datname = current_database()"
        )
        assert ended.fetchall() == [(True,)]

    assert (await http.get("/v1/waiting")).status_code == 200


async def test_without_postgres_only_the_list_is_unavailable(refunds, open_gateway, exits, monkeypatch):
    monkeypatch.setattr(tables, "QUERY_SECONDS", 0.2)
    callers = []
    silent = await asyncio.start_server(lambda reader, writer: callers.append(writer), "127.0.0.1", 0)
    exits.callback(silent.close)
    place = f"127.0.0.1:{silent.sockets[0].getsockname()[1]}"

    for url in (f"postgresql://u:secret@{place}/db", f"postgresql://u:secret%zz@{place}/db", None):
        http = await open_gateway(database_url=url)
        with capture_logs() as logs:
            reply = await http.get("/v1/waiting")
        assert "secret" not in detail(reply, 503) + str(logs)
        assert reply.headers["retry-after"]
        assert (await start(http))["status"] == "completed"
    for writer in callers:
        writer.close()


async def test_a_filter_that_the_route_does_not_have_is_refused(refunds, open_gateway):
    http = await open_gateway()
    assert "no query parameter 'thread'. It has after, limit" in detail(await http.get("/v1/waiting?thread=t"), 422)
    assert "It has wait" in detail(await http.get("/v1/threads/t/runs/r?wiat=5"), 422)
