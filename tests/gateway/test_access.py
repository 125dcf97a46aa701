import asyncio
import socket
from contextlib import suppress

import pytest

from tests.gateway.talking import STREAM, detail
from threadline.errors import SetupError
from threadline_gateway import app, door, server
from threadline_gateway.access import OPEN_PATHS
from threadline_gateway.openapi import OPERATIONS
from threadline_gateway.server import listen
from threadline_gateway.service import serve


async def test_without_a_key_a_web_page_cannot_start_a_run(system, refunds, http):
    for headers in (
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"},
        {"host": "127.0.0.1.rebound.example"},
        {"host": "localhost.rebound.example:8700"},
    ):
        reply = await http.post("/v1/runs", json={"agent": "support", "input": "Hi", "wait": 30}, headers=headers)
        assert "no key" in detail(reply, 403)
    assert system.provider.requests == []


async def test_without_a_key_local_programs_and_its_own_pages_are_let_in(http):
    for headers in (
        {"authorization": "Bearer anything"},
        {"host": "LOCALHOST:9"},
        {"host": "[::1]:8700"},
        {"sec-fetch-site": "none"},
        {"origin": str(http.base_url).rstrip("/"), "sec-fetch-site": "same-origin"},
    ):
        assert (await http.get("/", headers=headers)).status_code == 200


async def test_without_a_key_it_listens_only_on_loopback(store):
    # A socket that is not bound has the address 0.0.0.0.
    with socket.socket() as listener, pytest.raises(SetupError, match="Set THREADLINE_API_KEY"):
        async with serve(store, listener):
            pass


def test_a_port_that_is_taken_is_explained():
    with listen("localhost", 0) as taken, pytest.raises(SetupError, match="THREADLINE_PORT"):
        listen("localhost", taken.getsockname()[1])


async def test_with_a_key_every_route_but_health_needs_it(open_gateway):
    http = await open_gateway(api_key="s3cret")
    for operation in OPERATIONS:
        for given in (b"", b"Bearer", b"Bearer s3cre", b"Bearer s3cret2", b"Basic s3cret", b"Bearer \xff"):
            reply = await http.request(operation.method, operation.path, headers={"authorization": given})
            if operation.path in OPEN_PATHS:
                assert reply.status_code != 401
            else:
                assert "Bearer KEY" in detail(reply, 401)
                assert reply.headers["www-authenticate"] == "Bearer"

    assert (await http.get("/", headers={"authorization": "bearer s3cret", "host": "api.example"})).status_code == 200


async def test_requests_beyond_the_limit_are_turned_away(http, monkeypatch):
    monkeypatch.setattr(app, "MAX_OPEN_REQUESTS", 1)
    async with http.stream("GET", "/v1/threads/t/events", headers=STREAM):
        assert "its limit" in detail(await http.get("/"), 503)
        assert (await http.get("/healthz")).status_code == 200


async def test_one_tenant_s_streams_do_not_shut_out_another(http, key, monkeypatch):
    monkeypatch.setattr(door, "MAX_OPEN_FOR_A_TENANT", 1)
    one, other = [{"authorization": f"Bearer {await key('read', tenant=name)}"} for name in ("one", "other")]
    assert (await http.get("/", headers=one)).status_code == 200
    async with http.stream("GET", "/v1/threads/t/events", headers=STREAM | one):
        assert "Your tenant" in detail(await http.get("/", headers=one), 429)
        assert "retry-after" in (await http.get("/console/inbox", headers=one)).headers
        assert (await http.get("/", headers=other)).status_code == 200


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHo", b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\nGET"])
async def test_headers_that_never_come_are_given_up(http, monkeypatch, sent):
    monkeypatch.setattr(server, "HEAD_SECONDS", 0.1)
    reader, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
    writer.write(sent)
    with suppress(ConnectionError):
        await asyncio.wait_for(reader.read(), 30)
    assert reader.at_eof() or reader.exception()
    writer.close()


async def test_headers_without_end_are_cut_off(http):
    _, writer = await asyncio.open_connection("127.0.0.1", http.base_url.port)
    writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\nX-Long: ")
    with pytest.raises(ConnectionError):
        for _ in range(500):
            writer.write(b"x" * 65536)
            await writer.drain()
    with suppress(ConnectionError):
        writer.close()
