"""Bringing a scope's rows up to its journal, and writing to it."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from threadline.core.thread import Address
from threadline.core.values import digest, encode
from threadline.errors import ConflictError, DamagedError, ErasedError, UnavailableError
from threadline.memory.events import FORMAT, Forgotten, MemoryEvent, Remembered
from threadline.memory.options import SCOPE_KINDS
from threadline.memory.requests import Forget, Remember, Scope
from threadline.postgres.connections import without_nul
from threadline.store import Store
from threadline.store.journals import START, Erasure, Journal, JournalCommit, Journals, Place
from threadline.store.log import FencedError
from threadline.store.subjects import journal_of
from threadline_memory.database import Database
from threadline_memory.erasing import covered_keys, forget_writes, take_back_if_erased
from threadline_memory.words import searchable, text_of

Commit = JournalCommit[MemoryEvent]

BATCH_EVENTS = 500
MAX_RACES = 20
"""How often a write, or a catching up, may lose to another before its caller is told to try again."""
RACE_PAUSE = 0.01

_ADVANCE = """
select advance_memory(
    (%(scope)s, %(tenant)s, %(kind)s, %(owner)s, %(sequence)s, %(events)s, 0)::memory_scopes,
    %(since)s, %(mark)s, %(changes)s::json, %(writes)s::json, to_timestamp(%(now)s)
)
"""
_EARLIER = """
select sequence, (select sequence from memory_writes where scope = %(scope)s and id = %(id)s)
from memory_scopes where scope = %(scope)s
"""
_IS_LIVE = """
select from memories
where scope = %(scope)s and key = %(key)s and (expires_at is null or expires_at > to_timestamp(%(now)s))
"""


def id_of(scope: Scope) -> str:
    return digest((scope.tenant, scope.kind, scope.owner))


def mark_of(scope: Scope) -> str:
    """What its words begin with in the index. Two scopes that shared one would only be slower."""
    return id_of(scope)[:10]


class Scopes:
    def __init__(self, store: Store, database: Database) -> None:
        self._store = store
        self._database = database
        self._journals: dict[str, Journals[MemoryEvent]] = {
            kind: Journals(store, f"memory-{kind}", MemoryEvent, FORMAT) for kind in SCOPE_KINDS
        }
        # Only saves work. Between replicas, the journal's and the row's compare-and-set decide.
        self._turns: WeakValueDictionary[Scope, asyncio.Lock] = WeakValueDictionary()
        self._applying: dict[Scope, asyncio.Task[list[tuple[Any, ...]]]] = {}

    def named_by(self, subject: str) -> Scope | None:
        """The scope whose journal this is, if it is one."""
        if name := journal_of(subject):
            for kind in SCOPE_KINDS:
                if self._journals[kind].kind == name.kind:
                    return Scope(name.tenant, kind, name.name)
        return None

    async def catch_up(self, scope: Scope) -> Place:
        """On return, its rows hold every write that had been stored when this was called."""
        place = await self._place(scope)
        head = await self._journal(scope).head()  # Read second, so that it cannot be behind unless it was lost.
        if head.sequence < place.sequence or head.events < place.events:
            raise DamagedError(
                f"Postgres has more of this {scope.kind}'s memory than the log has, so the log was lost or replaced. "
                "Bring the old log back with `threadline restore`, or rename the Postgres schema to start afresh."
            )
        for _ in range(MAX_RACES):
            if place.sequence >= head.sequence:
                return place
            place = await self._read_on(scope, place)
        raise UnavailableError(f"This {scope.kind}'s memory is being rebuilt from the log. Try again in a moment.")

    async def write(self, scope: Scope, write: Remember | Forget, thread: str | None = None) -> Commit:
        """The commit that carries this write from `thread`, which is an earlier one if its id has been seen."""
        journal = self._journal(scope)
        async with self._turns.setdefault(scope, asyncio.Lock()):
            for races in range(MAX_RACES):
                place = await self.catch_up(scope)
                events = await self._decide(scope, write, thread)
                looked_at, earlier = await self._earlier(scope, write.id)
                if earlier:
                    return _if_same(await journal.commit_at(earlier), events)
                if looked_at != place.sequence:
                    continue  # If the tables were dropped meanwhile, that they lack the id proves nothing.
                if thread is not None:
                    await self._store.log.head(Address(scope.tenant, thread))  # A tool may outlive its erased thread.
                try:
                    commit, reached = await journal.append(events, after=place, id=write.id)
                except FencedError:
                    await asyncio.sleep(random.uniform(0, RACE_PAUSE * races))
                    continue
                if thread is not None and await take_back_if_erased(self._store, journal, thread):
                    await self.catch_up(scope)
                    raise ErasedError("The thread was erased, and this write with it.")
                await self._advance(scope, place, [(commit, reached)])
                return commit
        raise UnavailableError(f"Too many others are writing to this {scope.kind}'s memory at once. Try again.")

    async def short_of(self, sequences: Mapping[Scope, int]) -> list[Scope]:
        """Those whose rows do not reach these sequences of the log."""
        query = "select replace(scope::text, '-', ''), sequence from memory_scopes where scope = any(%(ids)s::uuid[])"
        rows = await self._database.rows(query, {"ids": list(map(id_of, sequences))}) if sequences else []
        reached = dict[str, int](rows)
        return [scope for scope, sequence in sequences.items() if reached.get(id_of(scope), 0) < sequence]

    async def clear_expired(self, scope: Scope) -> None:
        await self._advance(scope, await self._place(scope), [])

    def _journal(self, scope: Scope) -> Journal[MemoryEvent]:
        return self._journals[scope.kind].of(scope.tenant, scope.owner)

    async def _place(self, scope: Scope) -> Place:
        query = "select sequence, events from memory_scopes where scope = %(scope)s"
        rows = await self._database.rows(query, {"scope": id_of(scope)})
        return Place(*rows[0]) if rows else START

    async def _earlier(self, scope: Scope, id: str) -> tuple[int, int | None]:
        """The sequence that the rows reach, and that of a write with this id."""
        rows = await self._database.rows(_EARLIER, {"scope": id_of(scope), "id": id})
        return (rows[0][0], rows[0][1]) if rows else (0, None)

    async def _decide(self, scope: Scope, write: Remember | Forget, thread: str | None) -> Sequence[MemoryEvent]:
        if isinstance(write, Remember):
            return [Remembered(key, value, write.ttl, thread) for key, value in write.values.items()]
        parameters = {"scope": id_of(scope), "key": write.key, "now": self._store.bus.now()}
        return [Forgotten(write.key, bool(await self._database.rows(_IS_LIVE, parameters)), thread)]

    async def _read_on(self, scope: Scope, place: Place) -> Place:
        """As far as the head, or as far as another writer of the rows has got."""
        batch: list[tuple[Commit, Place]] = []
        async for commit, reached in self._journal(scope).read(place):
            if isinstance(commit, Erasure):
                if batch and not await self._advance(scope, place, batch):
                    return await self._place(scope)
                place = batch[-1][1] if batch else place
                keys = await covered_keys(self._database, id_of(scope), commit.tombstone)
                await forget_writes(self._database, id_of(scope), self._journal(scope), reached.sequence)
                if not await self._advance(scope, place, [(commit, reached)], keys):
                    return await self._place(scope)
                place, batch = reached, []
                continue
            batch.append((commit, reached))
            if reached.events - place.events >= BATCH_EVENTS:
                if not await self._advance(scope, place, batch):
                    return await self._place(scope)
                place, batch = reached, []
        if batch:
            await self._advance(scope, place, batch)
        return await self._place(scope)

    async def _advance(
        self, scope: Scope, since: Place, batch: Sequence[tuple[Commit, Place]], erased: Sequence[str] = ()
    ) -> bool:
        latest = {
            event.key: (id, commit.at, event)
            for commit, _ in batch
            for id, event in enumerate(commit.events, commit.first)
        }
        parameters = {
            "scope": id_of(scope),
            "tenant": scope.tenant,
            "kind": scope.kind,
            "owner": scope.owner,
            **(batch[-1][1] if batch else since)._asdict(),
            "since": since.sequence,
            "mark": mark_of(scope),
            "changes": encode([_change(*each) for each in latest.values()] + [{"key": key} for key in erased]).decode(),
            "writes": encode([{"id": commit.id, "sequence": place.sequence} for commit, place in batch]).decode(),
            "now": self._store.bus.now(),
        }
        return await self._apply(scope, parameters)

    async def _apply(self, scope: Scope, parameters: Mapping[str, Any]) -> bool:
        """It outlasts a request that is given up, or a commit with very many words would be begun again for ever."""

        def end(task: asyncio.Task[Any]) -> None:
            del self._applying[scope]
            if not task.cancelled():
                task.exception()  # Nobody may be left to hear of it, and the next request tries again.

        while earlier := self._applying.get(scope):  # Waiting in Postgres would take a connection for each try.
            await asyncio.wait([earlier])
        task = self._applying[scope] = asyncio.create_task(self._database.rows(_ADVANCE, parameters))
        task.add_done_callback(end)
        return bool((await asyncio.shield(task))[0][0])


def _change(id: int, at: float, event: MemoryEvent) -> dict[str, Any]:
    if isinstance(event, Forgotten):
        return {"key": event.key}
    value = encode(event.value)
    return {
        "id": id,
        "key": event.key,
        "value": value.decode(),
        "document": without_nul(value).decode(),
        "content": searchable(text_of(event.key, event.value)),
        "updated_at": at,
        "expires_at": event.ttl and at + event.ttl,
    }


def _if_same(earlier: Commit, events: Sequence[MemoryEvent]) -> Commit:
    def asked(some: Sequence[MemoryEvent]) -> list[object]:
        return [event.key if isinstance(event, Forgotten) else (event.key, event.value, event.ttl) for event in some]

    if asked(earlier.events) != asked(events):
        raise ConflictError(f"The id {earlier.id!r} was used for a different write. Give this one its own.")
    return earlier
