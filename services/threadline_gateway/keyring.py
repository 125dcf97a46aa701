"""The stored API keys, as one gateway knows them."""

from contextlib import suppress

from threadline.bus import Packet
from threadline.core.values import check_name
from threadline.errors import InvalidError, UnavailableError
from threadline.store import Store, keys
from threadline.store.books import JOURNAL
from threadline_gateway.roles import Caller

TRUST_SECONDS = 2.0
"""How long a key is believed without a look at the log, in case word of its revocation was lost."""

MAX_KEYS_KEPT = 10_000


class Keyring:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[Caller, float]] = {}
        self._has_looked = False
        self.is_in_use = False
        """Whether any tenant has ever had a key. Revoking the last one must not open the gateway."""

    async def start(self) -> None:
        await self._store.bus.subscribe(self._store.subjects.journal_feeds(keys.KIND, JOURNAL), self._on_change)
        await self.refresh()

    async def make_sure(self) -> None:
        """Raises `UnavailableError` if the log has never been seen, since it may hold keys."""
        if not self._has_looked:
            await self._look()

    async def refresh(self) -> None:
        with suppress(UnavailableError):
            await self._look()

    async def find(self, secret: str) -> Caller | None:
        digest, now, known = keys.digest_of(secret), self._store.bus.now(), self._known
        if digest in known and now < known[digest][1]:
            return known[digest][0]
        try:
            check_name("tenant", tenant := keys.tenant_of(secret) or "")
        except InvalidError:
            return None
        entries = await self._store.keys.entries(tenant)
        key = next((each for each in entries.values() if each.digest == digest), None)
        if key is None or (key.expires is not None and key.expires <= now):
            return None
        if len(known) >= MAX_KEYS_KEPT:
            known.clear()
        caller, self.is_in_use = Caller(key.name, tenant, frozenset(key.roles)), True
        known[digest] = caller, min(now + TRUST_SECONDS, key.expires or now + TRUST_SECONDS)
        return caller

    async def _look(self) -> None:
        subjects = self._store.subjects
        if not self.is_in_use and await self._store.bus.last(subjects.LOG, subjects.journals(keys.KIND, JOURNAL)):
            self.is_in_use = True
        self._has_looked = True

    async def _on_change(self, _: Packet) -> None:
        # A new dictionary, so that a look-up that is under way cannot put back what it read before the change.
        self._known, self.is_in_use = {}, True
