"""The events that make and revoke a tenant's API keys. A key's secret is in none of them."""

import base64
import hashlib
import re
import secrets
from typing import Literal, get_args

from threadline.core.values import Record

KIND = "keys"

Role = Literal["run", "approve", "read", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

_SECRET = re.compile(r"tl_[0-9a-f]{48}_([A-Za-z0-9_-]{2,342})")


class Key(Record, frozen=True, tag="key.created"):
    name: str
    roles: tuple[Role, ...]
    digest: str
    """SHA-256 of the secret, which has 192 random bits and so needs no salt or slow hash."""
    created: float
    expires: float | None = None


class KeyRevoked(Record, frozen=True, tag="key.revoked"):
    name: str


KeyEvent = Key | KeyRevoked


def apply(entries: dict[str, Key], event: KeyEvent) -> None:
    if isinstance(event, Key):
        entries[event.name] = event
    else:
        del entries[event.name]


def new_secret(tenant: str) -> str:
    """It names its tenant, so that a gateway knows whose journal to look in."""
    return f"tl_{secrets.token_hex(24)}_{base64.urlsafe_b64encode(tenant.encode()).decode().rstrip('=')}"


def tenant_of(secret: str) -> str | None:
    """None unless it has the form of a key."""
    try:
        return base64.urlsafe_b64decode(f"{found[1]}==").decode() if (found := _SECRET.fullmatch(secret)) else None
    except ValueError:
        return None


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
