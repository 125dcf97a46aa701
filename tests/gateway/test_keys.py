"""Stored keys, roles, rate limits and CORS."""

import asyncio
import socket

import pytest
from litestar.exceptions import TooManyRequestsException

from tests.cli.command import threadline
from tests.gateway.talking import STREAM, detail, start
from threadline.archive import export_all
from threadline.client import Client
from threadline.errors import ConflictError, InvalidError, SetupError
from threadline.settings import load
from threadline.store.keys import new_secret
from threadline_gateway import door
from threadline_gateway.access import COOKIE
from threadline_gateway.policy import Policy
from threadline_gateway.rates import Rates
from threadline_gateway.service import serve


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


async def status(http, secret, path="/v1/agents"):
    return (await http.get(path, headers=bearer(secret))).status_code


async def test_a_key_works_on_every_replica_until_it_is_revoked_and_the_gateway_stays_shut(store, open_gateway):
    first, client = await open_gateway(), Client(store, "ac.me *")
    secret = await client.create_key("shop", ["read"])
    second = await open_gateway()
    assert [await status(http, secret) for http in (first, second)] == [200, 200]
    for wrong in ("", secret[:-1], new_secret("ac.me *"), secret.replace(secret[52:], "ZGVmYXVsdA"), "tl_"):
        assert await status(first, wrong or "x") == 401
    assert secret[3:51].encode() not in b"".join([line async for line in export_all(store)])

    assert (await client.revoke_key("shop"), await client.revoke_key("shop")) == (True, False)
    third = await open_gateway()
    assert [await status(http, secret) for http in (first, second, third)] == [401] * 3
    assert (await third.get("/v1/agents")).status_code == 401


async def test_a_key_expires(store, http, monkeypatch):
    secret = await Client(store).create_key("brief", ["read"], days=1)
    assert await status(http, secret) == 200
    now = store.bus.now()
    monkeypatch.setattr(type(store.bus), "now", lambda self: now + 86_401)
    assert await status(http, secret) == 401


async def test_revoking_a_key_ends_its_streams(store, key, open_gateway, monkeypatch):
    monkeypatch.setattr(door, "RECHECK_SECONDS", 0.05)
    http, secret = await open_gateway(), await key("read")
    async with http.stream("GET", "/v1/threads/t/events", headers=STREAM | bearer(secret)) as reply:
        assert reply.status_code == 200
        await Client(store).revoke_key("key-1")
        await asyncio.wait_for(reply.aread(), 30)


async def test_erasing_a_tenant_ends_its_keys(store, key, http):
    secret = await key("read", tenant="acme")
    assert await status(http, secret) == 200
    await Client(store).erase(tenant="acme", wait=0)
    assert await status(http, secret) == 401


async def test_a_bad_key_is_not_made(store):
    client = Client(store)
    await client.create_key("one", "run")
    for arguments, error in [
        (("one", ["run"]), ConflictError),
        (("x", []), InvalidError),
        (("x", ["root"]), InvalidError),
    ]:
        with pytest.raises(error):
            await client.create_key(*arguments)
    assert [(each.name, each.roles) for each in await client.keys()] == [("one", ("run",))]


async def test_only_a_stored_key_lets_it_answer_off_loopback(store, key):
    class OffLoopback(socket.socket):
        def getsockname(self):
            return ("0.0.0.0", super().getsockname()[1])

    with OffLoopback() as listener:
        listener.bind(("127.0.0.1", 0))
        with pytest.raises(SetupError, match="keys create"):
            await serve(store, listener).__aenter__()
        await key("run")
        async with serve(store, listener):
            pass


async def test_whoever_may_chat_may_not_approve(system, refunds, key, http):
    chatter, manager = bearer(await key("run")), bearer(await key("approve"))
    http.headers.update(chatter)
    run = await start(http, [17], thread="t", id="r")
    answer = f"/v1/threads/t/answers/{run['waiting'][0]['id']}"
    for path, body in [
        (answer, {"approve": True}),
        ("/v1/threads/t/runs/r/resume", {}),
        ("/v1/threads/t/runs/r/signals/go", {}),
    ]:
        assert "needs the role approve" in detail(await http.post(path, json=body), 403)
    assert "needs the role run" in detail(await http.post("/v1/runs", json={}, headers=manager), 403)
    assert "admin" in detail(await http.get("/v1/threads/t/events?held=true"), 403)
    assert refunds == []

    assert (await http.post(answer, json={"approve": True, "by": "ann"}, headers=manager)).status_code == 200
    assert ((await system.client.get("t", "r", wait=None)).status, refunds) == ("completed", [17])
    assert "by='ann (via key-2)'" in str(await system.events("t"))


async def test_the_cookie_counts_only_from_the_gateway_s_own_pages(key, http):
    cookie, own = {"cookie": f"{COOKIE}={await key('admin')}"}, str(http.base_url).rstrip("/")
    for method, headers, is_let_in in [
        ("GET", {}, True),
        ("GET", {"sec-fetch-site": "none"}, True),
        ("POST", {"sec-fetch-site": "same-origin"}, True),
        ("POST", {"origin": own}, True),
        ("POST", {}, False),
        ("POST", {"origin": "null"}, False),
        ("POST", {"origin": "http://127.0.0.1:1"}, False),
        ("POST", {"sec-fetch-site": "same-site"}, False),
        ("GET", {"sec-fetch-site": "cross-site"}, False),
    ]:
        reply = await http.request(method, "/v1/agents" if method == "GET" else "/v1/runs", headers=cookie | headers)
        assert (reply.status_code != 401) == is_let_in, (method, headers)


async def test_a_tenant_over_its_rate_limit_is_told_when_to_return_and_others_go_on(key, open_gateway):
    http = await open_gateway(policy=Policy(rate_limit=1, tenant_rate_limits={"big": 600}))
    small, other, big = [await key("read", tenant=tenant) for tenant in ("small", "other", "big")]
    assert await status(http, small) == 200
    refused = await http.get("/v1/agents", headers=bearer(small))
    assert "1 requests a minute" in detail(refused, 429)
    assert 1 < int(refused.headers["retry-after"]) <= 60
    assert [await status(http, each) for each in (other, big, big, big)] == [200] * 4
    assert await status(http, small, "/healthz") == 200


def test_a_rate_holds_over_time_and_retry_after_is_true():
    rates, now, taken = Rates(Policy(rate_limit=120)), 0.0, 0
    while now < 60:
        try:
            rates.take("t", now)
        except TooManyRequestsException as error:
            now += int(error.headers["retry-after"])
            rates.take("t", now)
        taken += 1
    assert 138 <= taken <= 140


async def test_cors_is_off_unless_set(key, open_gateway):
    shut, listed = await open_gateway(), await open_gateway(policy=Policy(cors_origins="https://shop.example/"))
    shop, evil = ({"origin": f"https://{name}.example", "sec-fetch-site": "cross-site"} for name in ("shop", "evil"))
    assert [
        (await http.get("/v1/agents", headers=origin)).status_code
        for http, origin in [(shut, shop), (listed, shop), (listed, evil)]
    ] == [403, 200, 403]

    await status(listed, await key("run"))
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    for http, origin, allowed in [(shut, shop, None), (listed, evil, None), (listed, shop, "https://shop.example")]:
        for reply in (
            await http.options("/v1/runs", headers=origin | asking),
            await http.post("/v1/runs", headers=origin),
        ):
            assert reply.headers.get("access-control-allow-origin") == allowed
            assert "access-control-allow-credentials" not in reply.headers
    allowed = (await listed.options("/v1/runs", headers=shop | asking)).headers["access-control-allow-headers"]
    assert "authorization" in allowed.lower()


@pytest.mark.parametrize(
    ("name", "value"),
    [("CORS_ORIGINS", "shop.example"), ("RATE_LIMIT", "0"), ("TENANT_RATE_LIMITS", "acme=5"), ("OIDC_AUDIENCE", "a")],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"THREADLINE_{name}", value)
    with pytest.raises(SetupError, match=f"(?i){name}"):
        policy = load(Policy)
        policy.issuer(), policy.origins()


async def test_the_command_makes_lists_and_revokes_a_key(tmp_path, nats_url, namespace, http):
    async def keys(*arguments, **env):
        bus = {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}
        return await asyncio.to_thread(threadline, tmp_path, "keys", *arguments, **bus, **env)

    secret = (await keys("create", "shop", "--role", "run,read", "--tenant", "acme")).stdout.strip()
    assert await status(http, secret) == 200
    assert "run, read" in (await keys(THREADLINE_TENANT="acme")).stdout
    assert (await keys("--json")).stdout == "[]\n"
    assert [(await keys("revoke", "shop", *more)).returncode for more in ((), ("--tenant", "acme"))] == [1, 0]
    assert await status(http, secret) == 401
