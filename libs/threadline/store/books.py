"""A book is a set of named entries that each tenant has, such as its schedules. It is the fold of one journal."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from threadline.errors import BusyError
from threadline.store.journals import START, Erasure, Journal, Journals, Place
from threadline.store.log import FencedError

if TYPE_CHECKING:
    from threadline.store import Store

E = TypeVar("E")
K = TypeVar("K")
V = TypeVar("V")

JOURNAL = "all"
MAX_TENANTS_KEPT = 1024
MAX_TRIES = 100


class Book(Generic[E, K, V]):
    def __init__(self, store: "Store", kind: str, events: Any, apply: Callable[[dict[K, V], E], None]) -> None:
        self.kind = kind
        self._journals: Journals[E] = Journals(store, kind, events)
        self._apply = apply
        self._kept: dict[str, tuple[dict[K, V], Place]] = {}

    def journal(self, tenant: str) -> Journal[E]:
        return self._journals.of(tenant, JOURNAL)

    async def read(self, tenant: str) -> tuple[Mapping[K, V], Place]:
        """Never stale. It costs one round trip when nothing has changed."""
        entries, place = self._kept.get(tenant, ({}, START))
        news, place = await self.journal(tenant).surviving(place)
        if entries and any(isinstance(commit, Erasure) for commit in news):
            entries, (news, place) = {}, await self.journal(tenant).surviving()
        if news:
            entries = dict(entries)  # Earlier readers still hold the old one.
            for commit in news:
                for event in commit.events:
                    self._apply(entries, event)
            self._kept.pop(tenant, None)
            self._kept[tenant] = entries, place
            if len(self._kept) > MAX_TENANTS_KEPT:
                del self._kept[next(iter(self._kept))]
        return entries, place

    async def entries(self, tenant: str) -> Mapping[K, V]:
        return (await self.read(tenant))[0]

    async def change(self, tenant: str, decide: Callable[[Mapping[K, V], Place], Awaitable[E | None]]) -> None:
        """Append what `decide` gives, if anything. It is asked again if another writer comes first."""
        for _ in range(MAX_TRIES):
            entries, place = await self.read(tenant)
            if (event := await decide(entries, place)) is None:
                return
            with suppress(FencedError):
                await self.journal(tenant).append([event], after=place)
                return
        raise BusyError(f"Too many others are changing the {self.kind} at this moment. Try again.")
