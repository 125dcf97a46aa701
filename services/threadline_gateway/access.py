"""Who is calling: the holder of a key or a token or, if there are none, any program on this machine but a web page."""

import hmac
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from litestar.connection import ASGIConnection
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException

from threadline.store import Store, keys
from threadline_gateway.keyring import Keyring
from threadline_gateway.policy import LOOPBACK, Policy
from threadline_gateway.roles import OWNER, Caller

if TYPE_CHECKING:
    from threadline_gateway.oidc import Tokens

OPEN_PATHS = ("/healthz", "/readyz")

COOKIE = "threadline_key"
"""Holds the key or token of whoever has signed in to the console."""

SUBPROTOCOL = "bearer."
"""A browser cannot set a WebSocket's headers, so it offers its key or token as a subprotocol that begins so."""

_HOW = "Send a key or a token in the header `Authorization: Bearer KEY`."


class Access:
    def __init__(self, store: Store, api_key: str | None, policy: Policy) -> None:
        # Digests are all of one length, so comparing them does not even tell the length of the key.
        self._digest = keys.digest_of(api_key.strip()) if api_key else None
        self._tokens: Tokens | None = None
        self.keyring = Keyring(store)
        self.origins = policy.origins()
        if issuer := policy.issuer():
            from threadline_gateway import oidc  # Its cryptography is slow to load.

            self._tokens = oidc.Tokens(issuer)

    @property
    def has_keys(self) -> bool:
        return bool(self._digest or self._tokens or self.keyring.is_in_use)

    async def identify(self, secret: str | None) -> Caller:
        """Raises `NotAuthorizedException`."""
        secret = (secret or "").strip()
        if self._digest and hmac.compare_digest(keys.digest_of(secret), self._digest):
            return OWNER
        if secret.startswith("tl_") and (caller := await self.keyring.find(secret)):
            return caller
        if self._tokens and secret.count(".") == 2:
            return await self._tokens.identify(secret)
        if not self.has_keys:
            await self.keyring.make_sure()
        if not self.has_keys:
            return OWNER
        raise NotAuthorizedException(f"That key is unknown, expired or revoked. {_HOW}" if secret else _HOW)

    def secret_in(self, connection: ASGIConnection[Any, Any, Any, Any]) -> str | None:
        """Raises if the request is one that another site's page may have made a browser send."""
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in connection.scope["headers"]}
        if not self.has_keys:
            self._refuse_web_pages(headers)
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return secret.encode("latin-1").decode(errors="replace")
        for offered in map(str.strip, headers.get("sec-websocket-protocol", "").split(",")):
            if offered.startswith(SUBPROTOCOL):
                return offered.removeprefix(SUBPROTOCOL)
        if "cookie" in headers and is_own_page(headers, is_safe=connection.scope.get("method") in ("GET", "HEAD")):
            return connection.cookies.get(COOKIE)
        return None

    def _refuse_web_pages(self, headers: Mapping[str, str]) -> None:
        # A page can point its own name at 127.0.0.1, and then it is of the same origin. Only Host gives that away.
        if not LOOPBACK.fullmatch(headers.get("host", "").lower()):
            raise PermissionDeniedException(
                "A gateway with no key answers only to the names localhost, 127.0.0.1 and [::1]. "
                "Use one of them, or make a key with `threadline keys create`."
            )
        origin, own = headers.get("origin"), f"http://{headers['host'].lower()}"
        # Browsers leave Origin out of most GET requests, and send Sec-Fetch-Site with all.
        is_own = origin in (None, own) and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if not is_own and (origin == "*" or origin not in self.origins):
            raise PermissionDeniedException(
                "A gateway with no key refuses requests from other sites' pages. "
                "Call it from your own server, or name the page's origin in THREADLINE_CORS_ORIGINS."
            )


def is_own_page(headers: Mapping[str, str], *, is_safe: bool) -> bool:
    """A browser adds a cookie to what any page of the same site asks for, such as one on another port."""
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin" or (is_safe and site == "none")
    if origin := headers.get("origin"):  # Over plain HTTP off loopback, and for WebSockets, there is only this.
        return origin.partition("://")[2].lower() == headers.get("host", "").lower()
    return is_safe
