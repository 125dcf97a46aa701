"""Who a caller is, and what each route asks of them."""

from dataclasses import dataclass
from typing import Any

from litestar.exceptions import PermissionDeniedException

from threadline.store.keys import Role
from threadline.store.subjects import DEFAULT_TENANT


@dataclass(frozen=True)
class Caller:
    name: str | None
    """That of a stored key, or a token's subject. Decisions are signed with it."""
    tenant: str
    roles: frozenset[Role]

    def may(self, *roles: Role) -> bool:
        """Whether they have any of these. `admin` has them all."""
        return "admin" in self.roles or not self.roles.isdisjoint(roles)

    def require(self, *roles: Role) -> None:
        if not self.may(*roles):
            held = ", ".join(sorted(self.roles)) or "none"
            raise PermissionDeniedException(f"This needs the role {' or '.join(roles)}, and your roles are: {held}.")

    @property
    def is_operator(self) -> bool:
        """Whether they may see and change what all tenants share."""
        return self.tenant == DEFAULT_TENANT and self.may("admin")

    def require_operator(self) -> None:
        if not self.is_operator:
            raise PermissionDeniedException(f"All tenants share this, so it needs an admin of {DEFAULT_TENANT!r}.")


OWNER = Caller(None, DEFAULT_TENANT, frozenset(["admin"]))
"""Whoever has THREADLINE_API_KEY, or calls a gateway that has no keys."""

STRANGER = Caller(None, DEFAULT_TENANT, frozenset())


def needs(*roles: Role) -> dict[str, Any]:
    """A handler's `opt`: any one of these roles lets a caller in."""
    return {"roles": roles}


OPEN = needs()
