"""Tokens from an identity provider on loopback."""

import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from tests.gateway.talking import detail
from threadline.client import Client
from threadline_gateway import oidc
from threadline_gateway.policy import Policy

RSA, EC = rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())


class Provider:
    def __init__(self):
        self.keys = [RSAAlgorithm.to_jwk(RSA.public_key(), as_dict=True) | {"kid": "one"}]
        self.fetches, self.is_down = 0, False

    async def answer(self, request):
        if self.is_down:
            raise web.HTTPBadGateway
        if request.path == "/.well-known/openid-configuration":
            return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})
        self.fetches += 1
        return web.json_response({"keys": self.keys})

    def token(self, key=RSA, algorithm="RS256", kid="one", **claims):
        usual = {"iss": self.url, "aud": "threadline", "sub": "ann", "exp": time.time() + 600}
        claims = usual | {"tenant": "acme", "roles": ["read", "janitor"]} | claims
        token = jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": kid})
        return {"authorization": f"Bearer {token}"}


@pytest.fixture
async def provider():
    provider, app = Provider(), web.Application()
    app.router.add_get("/{path:.*}", provider.answer)
    async with Server(app, host="127.0.0.1") as server:
        provider.url = f"http://127.0.0.1:{server.port}"
        yield provider


@pytest.fixture
def gateway(provider, open_gateway):
    return lambda **more: open_gateway(policy=Policy(oidc_issuer=provider.url, oidc_audience="threadline", **more))


async def test_a_token_gives_its_tenant_and_roles(provider, gateway, system, refunds):
    http = await gateway()
    await Client(system.store, "acme").run("support", "Hi", thread="t")
    assert (await http.get("/v1/threads/t/state", headers=provider.token())).status_code == 200
    assert (await http.get("/v1/threads/t/state", headers=provider.token(tenant="other"))).status_code == 404
    assert "your roles are: read." in detail(await http.post("/v1/runs", headers=provider.token()), 403)
    assert (await http.get("/v1/agents")).status_code == 401


async def test_claims_may_be_nested_and_prefixed(provider, gateway):
    http = await gateway(oidc_tenant="acme", oidc_roles_claim="realm.scope", oidc_role_prefix="tl:")
    token = provider.token(tenant=None, realm={"scope": "admin tl:read"})
    assert "your roles are: read." in detail(await http.post("/v1/runs", headers=token), 403)


async def test_every_flawed_token_is_refused(provider, gateway):
    http = await gateway()
    for flaw in (
        {"exp": time.time() - 60},
        {"exp": None},
        {"nbf": time.time() + 600},
        {"aud": "another"},
        {"aud": None},
        {"iss": "https://another.example"},
        {"sub": None},
        {"tenant": None},
        {"tenant": ["acme"]},
        {"tenant": "a\nb"},
        {"kid": "unknown"},
        {"key": rsa.generate_private_key(65537, 2048)},
        {"key": EC, "algorithm": "ES256"},
        {"key": None, "algorithm": "none"},
        {"key": provider.keys[0]["n"], "algorithm": "HS256"},
    ):
        assert "token is refused" in detail(await http.get("/v1/agents", headers=provider.token(**flaw)), 401), flaw
    assert (await http.get("/v1/agents", headers={"authorization": "Bearer a.b.c"})).status_code == 401
    assert provider.fetches < 5


async def test_a_new_signing_key_is_fetched_and_an_outage_is_ridden_out(provider, gateway, monkeypatch):
    monkeypatch.setattr(oidc, "PAUSE_SECONDS", 0)
    http = await gateway()

    async def status(**token):
        return (await http.get("/v1/agents", headers=provider.token(**token))).status_code

    assert await status() == 200
    provider.keys = [ECAlgorithm.to_jwk(EC.public_key(), as_dict=True) | {"kid": "two"}]
    rotated = {"key": EC, "algorithm": "ES256", "kid": "two"}
    assert [await status(**rotated), await status()] == [200, 401]
    provider.is_down = True
    monkeypatch.setattr(oidc, "FRESH_SECONDS", 0)
    assert await status(**rotated) == 200
    monkeypatch.setattr(oidc, "STALE_SECONDS", 0)
    assert await status(**rotated) == 503
