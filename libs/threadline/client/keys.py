"""The tenant's keys to the gateway."""

from collections.abc import Iterable, Mapping
from typing import cast

from msgspec import Struct

from threadline.client.runs import Runs
from threadline.core.values import check_name
from threadline.errors import ConflictError, InvalidError, TooLargeError
from threadline.store.keys import ROLES, Key, KeyRevoked, Role, digest_of, new_secret

MAX_KEYS = 1000
MAX_DAYS = 36_500


class ListedKey(Struct, frozen=True):
    name: str
    roles: tuple[Role, ...]
    created: float
    expires: float | None


class Keys(Runs):
    async def create_key(self, name: str, roles: Iterable[str], *, days: float | None = None) -> str:
        """Gives the secret, which is stored nowhere. It works for `days`, or until it is revoked."""
        check_name("key's name", name)
        wanted = {roles} if isinstance(roles, str) else set(roles)
        if not wanted or not wanted.issubset(ROLES):
            raise InvalidError(f"A key needs one or more of the roles {', '.join(ROLES)}.")
        if days is not None and not 0 < days <= MAX_DAYS:
            raise InvalidError(f"A key may last for more than 0 and at most {MAX_DAYS} days.")
        secret, now = new_secret(self.tenant), self.store.bus.now()
        held = cast(tuple[Role, ...], tuple(role for role in ROLES if role in wanted))
        key = Key(name, held, digest_of(secret), now, None if days is None else now + days * 86_400)

        async def decide(entries: Mapping[str, Key], _: object) -> Key:
            if name in entries:
                raise ConflictError(f"There is a key named {name!r}. Choose another name, or revoke that one first.")
            if len(entries) >= MAX_KEYS:
                raise TooLargeError(f"A tenant may have {MAX_KEYS} keys. Revoke one first.")
            return key

        await self.store.keys.change(self.tenant, decide)
        return secret

    async def keys(self) -> list[ListedKey]:
        entries = await self.store.keys.entries(self.tenant)
        return [ListedKey(name, key.roles, key.created, key.expires) for name, key in sorted(entries.items())]

    async def revoke_key(self, name: str) -> bool:
        """Says whether there was such a key."""
        found = False

        async def decide(entries: Mapping[str, Key], _: object) -> KeyRevoked | None:
            nonlocal found
            found = name in entries
            return KeyRevoked(name) if found else None

        await self.store.keys.change(self.tenant, decide)
        return found
