"""Who may call: whoever has the key or, if there is no key, any program on this machine but a web page."""

import hashlib
import hmac
import re

from litestar.exceptions import HTTPException, NotAuthorizedException, PermissionDeniedException
from litestar.types import Scope

OPEN_PATHS = ("/healthz", "/readyz")

_LOOPBACK = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?")


class Access:
    def __init__(self, api_key: str | None) -> None:
        # Digests are all of one length, so comparing them does not even tell the length of the key.
        self._digest = hashlib.sha256(api_key.strip().encode()).digest() if api_key else None

    def objection(self, scope: Scope) -> HTTPException | None:
        headers = dict(scope["headers"])
        if self._digest is None:
            return _objection_to_web_page(headers)
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        has_key = key and hmac.compare_digest(hashlib.sha256(key.strip()).digest(), self._digest)
        if (has_key and scheme.lower() == b"bearer") or scope["path"] in OPEN_PATHS:
            return None
        return NotAuthorizedException(
            "Send the gateway's key in the header `Authorization: Bearer KEY`.", headers={"www-authenticate": "Bearer"}
        )


def _objection_to_web_page(headers: dict[bytes, bytes]) -> HTTPException | None:
    # A page can point its own name at 127.0.0.1, and then it is of the same origin. Only Host gives that away.
    host = headers.get(b"host", b"").lower()
    if not _LOOPBACK.fullmatch(host):
        return PermissionDeniedException(
            "A gateway with no key answers only to the names localhost, 127.0.0.1 and [::1]. "
            "Use one of them, or set THREADLINE_API_KEY."
        )
    own = b"http://" + host
    # Browsers leave Origin out of most GET requests, and send Sec-Fetch-Site with all.
    if headers.get(b"origin", own) != own or headers.get(b"sec-fetch-site", b"none") not in (b"none", b"same-origin"):
        return PermissionDeniedException(
            "A gateway with no key refuses requests from other sites' pages. Call it from your own server."
        )
    return None
