"""Journals: small event streams that are not threads, such as one user's memories.

Each is one reserved subject of the log, so it is as durable as a thread, and is copied to Postgres whole.

    notes = Journals(store, "note", Added | Removed)
    journal = notes.of("default", "groceries")
    state, head = await journal.fold(apply, [])
    await journal.append([Added("Milk")], after=head)      # FencedError if another writer came first
"""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import msgspec

from threadline.bus import Stored
from threadline.bus.base import MAX_MESSAGE_BYTES, WrongSequenceError
from threadline.core.values import Record, check_name, encode
from threadline.errors import DamagedError, TooLargeError
from threadline.store.log import FencedError, decode_versioned
from threadline.store.reading import scan
from threadline.store.subjects import JournalName
from threadline.store.tombstones import Tombstone, tombstone_in
from threadline.tasks import persist

if TYPE_CHECKING:
    from threadline.store import Store

E = TypeVar("E")
S = TypeVar("S")

APPEND_SECONDS = 5.0
"""How long an append waits out an outage."""


class JournalCommit(Record, Generic[E], frozen=True):
    """One message of a journal: events that happened together."""

    format: int
    id: str
    """The writer's idempotency key, or else random."""
    at: float
    first: int
    """The id of the first event. An event's id is its position in its journal, from 1."""
    events: tuple[E, ...]


class Erasure(JournalCommit[E], frozen=True, kw_only=True):
    """How a tombstone is read: as a commit with no events. What came of the events that it covers is to be dropped."""

    tombstone: Tombstone


class Place(NamedTuple):
    """The point in a journal just after a commit."""

    sequence: int = 0
    """That commit's, in the log."""
    events: int = 0


START = Place()


class Journals(Generic[E]):
    """All the journals of one kind. `events` is the union of its tagged records, and `format` their version."""

    def __init__(self, store: "Store", kind: str, events: Any, format: int = 1) -> None:
        if not re.fullmatch("[a-z]+(-[a-z]+)*", kind):
            raise ValueError(f"A kind of journal is lower-case words and hyphens, not {kind!r}.")
        self.store = store
        self.kind = kind
        self.format = format
        self._decoder = msgspec.json.Decoder(JournalCommit[events])

    def of(self, tenant: str, name: str) -> "Journal[E]":
        check_name("tenant", tenant)
        check_name("journal's name", name)
        return Journal(self, self.store.subjects.journal(JournalName(tenant, self.kind, name)))

    def decode(self, stored: Stored) -> tuple[JournalCommit[E], Place]:
        if stone := tombstone_in(stored.data):
            erasure = Erasure[E](stone.format, stone.id, stone.at, stone.events + 1, (), tombstone=stone)
            return erasure, Place(stored.sequence, stone.events)
        commit: JournalCommit[E] = decode_versioned(self._decoder, stored.data, self.format, self.kind)
        return commit, Place(stored.sequence, commit.first + len(commit.events) - 1)


@dataclass(frozen=True)
class Journal(Generic[E]):
    kind: Journals[E]
    subject: str

    async def head(self) -> Place:
        """By the stream's leader."""
        store = self.kind.store
        stored = await store.bus.last(store.subjects.LOG, self.subject)
        return self.kind.decode(stored)[1] if stored else START

    async def append(
        self, events: Sequence[E], *, after: Place, id: str | None = None
    ) -> tuple[JournalCommit[E], Place]:
        """Raises `FencedError` unless `after` is the head. After an `UnavailableError` it may have been stored."""
        bus = self.kind.store.bus
        commit = JournalCommit(self.kind.format, id or bus.unique(), bus.now(), after.events + 1, tuple(events))
        data = encode(commit)
        if len(data) > MAX_MESSAGE_BYTES:
            raise TooLargeError(f"One write of {len(data)} bytes is over the limit of {MAX_MESSAGE_BYTES}. Split it.")

        async def attempt() -> int:
            try:
                return await bus.append(self.subject, data, expect=after.sequence)
            except WrongSequenceError:
                # Our own write, whose acknowledgement was lost, may by now have others behind it.
                successor = await self._after(after.sequence)
                if successor is not None and successor.data == data:
                    return successor.sequence
                raise FencedError from None

        return commit, Place(await persist(attempt, APPEND_SECONDS), after.events + len(events))

    async def read(self, after: Place = START) -> AsyncIterator[tuple[JournalCommit[E], Place]]:
        """Each commit after a place, at least as far as the head is now."""
        store = self.kind.store
        stones: list[Tombstone] = []
        async for stored in scan(store.bus, store.subjects.LOG, self.subject, after.sequence):
            commit, reached = self.kind.decode(stored)
            if commit.first != (missing := after.events + 1) and not any(each.covers(missing) for each in stones):
                later = scan(store.bus, store.subjects.LOG, self.subject, after.sequence)
                stones = [stone async for each in later if (stone := tombstone_in(each.data))]
                if not any(each.covers(missing) for each in stones):
                    raise DamagedError(f"Event {missing} of the journal {self.subject} is missing from the log.")
            yield commit, (after := reached)

    async def fold(self, apply: Callable[[S, E], S], state: S, after: Place = START) -> tuple[S, Place]:
        """The state at the head, from the state at `after`. Only a fold from the start leaves out what was erased."""
        commits, place = await self.surviving(after)
        for commit in commits:
            for event in commit.events:
                state = apply(state, event)
        return state, place

    async def surviving(self, after: Place = START) -> tuple[list[JournalCommit[E]], Place]:
        """The commits after a place, without those that a tombstone covers, and the head."""
        commits: list[JournalCommit[E]] = []
        place = after
        async for commit, place in self.read(after):  # noqa: B007
            if isinstance(commit, Erasure):
                commits = [each for each in commits if not commit.tombstone.covers(each.first)]
            commits.append(commit)
        return commits, place

    async def commit_at(self, sequence: int) -> JournalCommit[E]:
        stored = await self._after(sequence - 1)
        if stored is None or stored.sequence != sequence:
            raise DamagedError(f"The commit at {sequence} of the journal {self.subject} is missing from the log.")
        return self.kind.decode(stored)[0]

    async def _after(self, sequence: int) -> Stored | None:
        store = self.kind.store
        return await store.bus.next(store.subjects.LOG, self.subject, sequence)
