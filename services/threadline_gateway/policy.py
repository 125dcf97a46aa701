"""A gateway's settings for whom it lets in, from where and how often."""

import re
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from threadline.errors import SetupError

LOOPBACK = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9.:\[\]-]+")

Rate = Annotated[int, Field(ge=1, le=1_000_000_000)]


class Issuer(NamedTuple):
    url: str
    audience: str
    tenant: str | None
    tenant_claim: str
    roles_claim: str
    role_prefix: str


class Policy(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="THREADLINE_", env_ignore_empty=True)

    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_tenant: str | None = None
    oidc_tenant_claim: str = "tenant"
    oidc_roles_claim: str = "roles"
    oidc_role_prefix: str = ""
    cors_origins: str = ""
    rate_limit: Rate | None = None
    """Requests a minute, for each tenant."""
    tenant_rate_limits: dict[str, Rate] = {}

    def issuer(self) -> Issuer | None:
        if self.oidc_issuer is None and self.oidc_audience is None:
            return None
        if self.oidc_issuer is None or self.oidc_audience is None:
            raise SetupError("Set both THREADLINE_OIDC_ISSUER and THREADLINE_OIDC_AUDIENCE, or neither.")
        if not is_private_enough(self.oidc_issuer):
            raise SetupError("THREADLINE_OIDC_ISSUER must be an https:// address, unless it is on this machine.")
        claims = self.oidc_tenant_claim, self.oidc_roles_claim, self.oidc_role_prefix
        return Issuer(self.oidc_issuer, self.oidc_audience, self.oidc_tenant, *claims)

    def origins(self) -> list[str]:
        origins = [each.removesuffix("/") for each in self.cors_origins.lower().replace(",", " ").split()]
        if wrong := [each for each in origins if not _ORIGIN.fullmatch(each)]:
            raise SetupError(f"THREADLINE_CORS_ORIGINS has {wrong[0]!r}. Give origins such as https://shop.example.")
        return origins


def is_private_enough(url: str) -> bool:
    """Whether nobody on the way could change what comes from there."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and bool(LOOPBACK.fullmatch(parts.netloc)))
