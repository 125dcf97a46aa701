"""Bearer tokens from one OpenID Connect provider."""

import asyncio
import json
import math
import time
from dataclasses import dataclass
from typing import Any

import httpx
import jwt
import structlog
from litestar.exceptions import NotAuthorizedException

from threadline.core.values import check_name
from threadline.errors import InvalidError, UnavailableError
from threadline.store.keys import ROLES
from threadline_gateway.policy import Issuer, is_private_enough
from threadline_gateway.roles import Caller

log = structlog.get_logger()

ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
LEEWAY_SECONDS = 30
FRESH_SECONDS = 300
STALE_SECONDS = 3600
"""How long the provider's keys are still believed while it does not answer."""
PAUSE_SECONDS = 5
"""Between fetches, so that tokens which name unknown keys cannot flood the provider."""
FETCH_SECONDS = 5
MAX_DOCUMENT_BYTES = 1024 * 1024


@dataclass
class Tokens:
    issuer: Issuer

    def __post_init__(self) -> None:
        self._keys: list[dict[str, Any]] = []
        self._fetched = self._tried = -math.inf
        self._turn = asyncio.Lock()

    async def identify(self, token: str) -> Caller:
        try:
            header = jwt.get_unverified_header(token)
            if (algorithm := header.get("alg")) not in ALGORITHMS:
                raise jwt.InvalidAlgorithmError("it is not signed with a public-key algorithm")
            claims = jwt.decode(
                token,
                jwt.PyJWK(await self._key(header.get("kid"), algorithm), algorithm),
                [algorithm],
                {"require": ["exp", "sub"]},
                audience=self.issuer.audience,
                issuer=self.issuer.url,
                leeway=LEEWAY_SECONDS,
            )
            return self._caller(claims)
        except (jwt.PyJWTError, InvalidError) as error:
            raise NotAuthorizedException(f"The token is refused: {str(error)[:200].rstrip('.')}.") from None

    def _caller(self, claims: dict[str, Any]) -> Caller:
        tenant = self.issuer.tenant or _claim(claims, self.issuer.tenant_claim)
        if not isinstance(tenant, str):
            raise InvalidError(f"it names no tenant in the claim {self.issuer.tenant_claim}")
        check_name("tenant", tenant)
        check_name("subject", claims["sub"])
        given = _claim(claims, self.issuer.roles_claim)
        listed = given.split() if isinstance(given, str) else given if isinstance(given, list) else []
        prefix = self.issuer.role_prefix
        return Caller(claims["sub"], tenant, frozenset(role for role in ROLES if prefix + role in listed))

    async def _key(self, id: object, algorithm: str) -> dict[str, Any]:
        def find() -> dict[str, Any] | None:
            usable = (key for key in self._keys if key.get("use", "sig") == "sig")
            return next(
                (k for k in usable if id in (None, k.get("kid")) and k.get("alg", algorithm) == algorithm), None
            )

        is_due = time.monotonic() - self._fetched > FRESH_SECONDS and not self._turn.locked()
        if is_due or find() is None:
            async with self._turn:
                if time.monotonic() - self._tried > PAUSE_SECONDS:
                    await self._fetch()
        if time.monotonic() - self._fetched > STALE_SECONDS:
            raise UnavailableError("The gateway cannot get the keys of its identity provider. Its log says why.")
        if (key := find()) is None:
            raise jwt.InvalidKeyError("its provider has no such signing key")
        return key

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(FETCH_SECONDS), httpx.AsyncClient() as http:
                about = await _document(http, f"{self.issuer.url.rstrip('/')}/.well-known/openid-configuration")
                if about["issuer"] != self.issuer.url or not is_private_enough(about["jwks_uri"]):
                    raise ValueError(f"it calls itself {about['issuer']}, and has its keys at {about['jwks_uri']}")
                self._keys = [dict(key) for key in (await _document(http, about["jwks_uri"]))["keys"]]
            self._fetched = time.monotonic()
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, ValueError, LookupError, TypeError) as error:
            log.warning("cannot get the keys of THREADLINE_OIDC_ISSUER", error=repr(error))
        finally:
            self._tried = time.monotonic()


async def _document(http: httpx.AsyncClient, url: str) -> Any:
    body = bytearray()
    async with http.stream("GET", url) as reply:
        async for piece in reply.raise_for_status().aiter_bytes():
            if len(body := body + piece) > MAX_DOCUMENT_BYTES:
                raise ValueError(f"a document is over the limit of {MAX_DOCUMENT_BYTES} bytes")
    return json.loads(body)


def _claim(claims: dict[str, Any], name: str) -> Any:
    """The claim of that name, which may be a URL, or else the one at that dotted path."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
