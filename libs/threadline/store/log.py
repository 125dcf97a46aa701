"""The log: the one place that appends a commit, and the one that reads them back."""

import re
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from threadline.bus import Bus, Stored
from threadline.bus.base import MAX_MESSAGE_BYTES, WrongSequenceError
from threadline.core.draft import Draft
from threadline.core.events import FORMAT, Commit, Event
from threadline.core.thread import Address, Thread
from threadline.core.values import encode
from threadline.errors import DamagedError, ErasedError, NewerFormatError
from threadline.past.recording import Recording
from threadline.store.blobs import Blobs
from threadline.store.folds import Fold, FoldCache
from threadline.store.formats import THREAD, upgraded
from threadline.store.reading import scan
from threadline.store.snapshots import SNAPSHOT_EVERY, Snapshots
from threadline.store.subjects import Subjects
from threadline.store.tombstones import tombstone_in
from threadline.tasks import persist

NEAR_EVENTS = 64
"""Reading past this many events is quicker than another search."""


class FencedError(Exception):
    """Another writer has appended to the thread or journal."""


class Head(NamedTuple):
    commit: Commit
    stored: Stored


class _Versioned(msgspec.Struct):
    format: int


_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_commits = msgspec.json.Decoder(Commit)
_events = msgspec.json.Decoder(tuple[Event, ...])


def decode_commit(data: bytes) -> Commit:
    """The commit as it is stored: if it has a `blob`, its events are there."""
    commit: Commit = decode_versioned(_commits, data, FORMAT, THREAD)
    return commit


def decode_versioned(decoder: msgspec.json.Decoder[Any], data: bytes, newest: int, kind: str) -> Any:
    """A commit of a `THREAD` or a kind of journal. Raises `NewerFormatError`, `DamagedError`, or `ErasedError`."""
    of = THREAD if kind == THREAD else "journal"
    try:
        commit = decoder.decode(data)
        if (version := commit.format) == newest:
            return commit
    except _UNREADABLE as error:
        if tombstone_in(data):
            raise ErasedError(f"This {of} was erased, and its id cannot be used again. Use another.") from None
        try:
            version = msgspec.json.decode(data, type=_Versioned).format
        except _UNREADABLE:
            raise DamagedError(f"A message in the log is not a commit: {error}.") from None
        if version == newest:
            raise _unreadable(error, of) from None
    if version > newest:
        raise _newer(f"format {version}", of)
    try:
        return decoder.decode(upgraded(data, kind, version, newest))
    except _UNREADABLE as error:
        raise DamagedError(f"A commit in the log is malformed for format {version}: {error}.") from None


def with_events(commit: Commit, blob: bytes) -> Commit:
    """The commit together with the content of its blob."""
    if commit.format < FORMAT:
        blob = upgraded(blob, THREAD, commit.format, FORMAT)
    try:
        return structs.replace(commit, events=_events.decode(blob))
    except _UNREADABLE as error:
        raise _unreadable(error, THREAD) from None


def _unreadable(error: Exception, of: str) -> DamagedError | NewerFormatError:
    """Later versions add fields and kinds without raising `format`, so only threads that use them are closed to us."""
    if re.match("Object contains unknown field|Invalid (enum )?value", str(error)):
        return _newer(str(error), of)
    return DamagedError(f"A commit in the log is malformed: {error}.")


def _newer(evidence: str, of: str) -> NewerFormatError:
    return NewerFormatError(f"A newer version of Threadline wrote this {of} ({evidence}). Upgrade this one.")


class Log:
    def __init__(self, bus: Bus, subjects: Subjects, blobs: Blobs) -> None:
        self._bus = bus
        self._subjects = subjects
        self._blobs = blobs
        self.snapshots = Snapshots(bus, subjects)
        self.cache = FoldCache()

    async def append(
        self, fold: Fold, draft: Draft, *, agent: str | None, cursor: int, lease: int | None, claims: int = 0
    ) -> None:
        """Commit a draft of `fold`'s thread, or raise `FencedError`. It waits out an outage."""
        commit = Commit(
            format=FORMAT,
            id=self._bus.unique(),
            number=fold.number + 1,
            at=draft.now,
            agent=agent,
            first=fold.thread.position - len(draft.events) + 1,
            cursor=cursor,
            lease=lease,
            claims=claims,
            heard=draft.heard,
            events=tuple(draft.events),
        )
        fold.reach(*await self.write(fold.thread.address, commit, after=fold.sequence))

    async def write(self, address: Address, commit: Commit, *, after: int) -> tuple[Commit, int, int]:
        """Store a commit behind the sequence `after`. Gives it as it was stored, with its sequence and size."""
        data = encode(commit)
        if len(data) > MAX_MESSAGE_BYTES:
            events = encode(commit.events)
            commit = structs.replace(commit, events=(), blob=await persist(lambda: self._blobs.put(address, events)))
            data = encode(commit)
        subject = self._subjects.log(address)

        async def attempt() -> int:
            try:
                return await self._bus.append(subject, data, expect=after)
            except WrongSequenceError:
                # Losing a race and repeating our own write look the same. The commit's random id tells them apart.
                last = await self._bus.last(self._subjects.LOG, subject)
                if last is not None and last.data == data:
                    return last.sequence
                raise FencedError from None

        return commit, await persist(attempt), len(data)

    async def head(self, address: Address) -> Head | None:
        stored = await self._bus.last(self._subjects.LOG, self._subjects.log(address))
        return stored and Head(decode_commit(stored.data), stored)

    async def whole(self, address: Address, commit: Commit) -> Commit:
        """The commit with its events, wherever they are kept."""
        if commit.blob is None:
            return commit
        return with_events(commit, await self._blobs.get(address, commit.blob))

    async def read(
        self, address: Address, after: int = 0, through: int | None = None
    ) -> AsyncIterator[tuple[Commit, Stored]]:
        """The thread's whole commits between two log sequences."""
        subject, end = self._subjects.log(address), through
        if end is None:
            last = await self._bus.last(self._subjects.LOG, subject)
            end = last.sequence if last else 0
            if last and tombstone_in(last.data):
                after = end - 1  # Its commits may not all be deleted yet.
        async for stored in scan(self._bus, self._subjects.LOG, subject, after, end):
            if through is not None and stored.sequence > through:
                return
            yield await self.whole(address, decode_commit(stored.data)), stored

    async def recording(self, address: Address) -> Recording | None:
        """None if the thread has no commit."""
        commits = [commit async for commit, _ in self.read(address)]
        for number, commit in enumerate(commits, 1):
            if commit.number != number:
                raise DamagedError(f"Commit {number} of thread {address.thread!r} is missing from the log.")
        return Recording(address, commits) if commits else None

    async def tree(self, address: Address) -> AsyncIterator[Recording]:
        """The thread, and then each thread below it, depth first. One is in memory at a time.

        Erased children are left out.
        """
        threads = [address.thread]
        while threads:
            try:
                recording = await self.recording(Address(address.tenant, thread := threads.pop()))
            except ErasedError:
                if thread == address.thread:
                    raise
                continue
            if recording:
                threads += reversed(recording.children)
                yield recording

    async def seek(self, address: Address, event: int) -> tuple[int, int]:
        """Where to read on from, to come soon to this event: a commit number and a sequence. It halves the log."""
        subject, before = self._subjects.log(address), (0, 0)
        head = await self.head(address) if event > NEAR_EVENTS else None
        low, high = 0, head.stored.sequence if head else 0
        while low < high and (stored := await self._bus.next(self._subjects.LOG, subject, middle := (low + high) // 2)):
            commit = decode_commit(stored.data)
            if commit.first > event:
                high = middle
                continue
            before, low = (commit.number - 1, stored.sequence - 1), stored.sequence
            if event - commit.first < NEAR_EVENTS:
                break
        return before

    async def load(self, address: Address, head: Head | None) -> Fold:
        """The thread as it was at `head`, from the cache, a snapshot or its first commit."""
        fold = self.cache.take(address)
        if head is None:
            return Fold(Thread(address))
        if fold is None or not _leads_to(fold, head):
            fold = Fold(Thread(address))
        if head.commit.number - fold.number > SNAPSHOT_EVERY:
            saved = await self.snapshots.load(address)
            if saved is not None and saved.number > fold.number and _leads_to(saved, head):
                fold = saved
        await self.catch_up(fold, head)
        return fold

    async def catch_up(self, fold: Fold, head: Head) -> None:
        address = fold.thread.address
        if head.commit.number == fold.number + 1:
            fold.apply(await self.whole(address, head.commit), head.stored.sequence, len(head.stored.data))
            return
        async for commit, stored in self.read(address, fold.sequence, head.stored.sequence):
            if commit.number != fold.number + 1:
                raise DamagedError(f"Commit {fold.number + 1} of thread {address.thread!r} is missing from the log.")
            fold.apply(commit, stored.sequence, len(stored.data))


def _leads_to(fold: Fold, head: Head) -> bool:
    if fold.sequence == head.stored.sequence:
        return fold.head is not None and fold.head.id == head.commit.id
    return fold.sequence < head.stored.sequence and fold.number < head.commit.number
