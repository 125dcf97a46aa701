"""Writing an archive from the log, as the log was at one moment, in memory that does not grow with it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from itertools import takewhile

import msgspec
from msgspec import Raw

from threadline.archive.lines import (
    NO_BLOB,
    VERSION,
    Content,
    End,
    Header,
    OfJournal,
    OfThread,
    Unreadable,
    short_subject,
    to_bytes,
)
from threadline.bus import Stored
from threadline.core.events import Blob
from threadline.core.thread import Address
from threadline.errors import DamagedError, ErasedError, NotFoundError
from threadline.past.recording import Recording
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import address_of, journal_of
from threadline.store.tombstones import is_tombstone, tombstone_in

AT_ONCE = 16
"""How many threads or journals are read together, and so are in memory."""

REMEMBERED_SUBJECTS = 8192

ReadBlob = Callable[[Address, Blob], Awaitable[bytes]]


class _Envelope(msgspec.Struct):
    """What a commit of any format has."""

    format: int
    first: int
    blob: Blob | None = None


_envelopes = msgspec.json.Decoder(_Envelope)


def export_thread(store: Store, address: Address) -> AsyncIterator[bytes]:
    """The lines of an archive of the thread and all below it, each with its newline. Erased children are left out."""
    return framed(_tree(store, address))


def export_all(store: Store) -> AsyncIterator[bytes]:
    """The same for every thread, journal and tombstone of every tenant."""
    return framed(everything(store))


async def framed(content: AsyncIterator[Content]) -> AsyncIterator[bytes]:
    first = await anext(content, None)  # A thread that is not there gives an error and no output.
    yield to_bytes(Header(VERSION))
    count = 0
    if first is not None:
        count = 1
        yield to_bytes(first)
    async for line in content:
        count += 1
        yield to_bytes(line)
    yield to_bytes(End(count))


async def lines_of(messages: Sequence[Stored], read_blob: ReadBlob) -> list[Content]:
    """For all the messages of one subject. What a tombstone covers is left out, though it may not be deleted yet."""
    if not messages:
        return []
    address, journal = address_of(messages[0].subject), journal_of(messages[0].subject)
    if journal is None and is_tombstone(messages[-1].data):
        messages = messages[-1:]
    stones = [stone for each in messages if (stone := tombstone_in(each.data))]
    lines: list[Content] = []
    for _, _, data in messages:
        try:
            envelope = None if is_tombstone(data) else _envelopes.decode(data)
            if journal is None:
                blob = await read_blob(address, envelope.blob) if envelope and envelope.blob else b""
                lines.append(OfThread(address.tenant, address.thread, Raw(data), Raw(blob) if blob else NO_BLOB))
            elif envelope is None or not any(stone.covers(envelope.first) for stone in stones):
                lines.append(OfJournal(*journal, Raw(data)))
        except (msgspec.DecodeError, UnicodeError, RecursionError, DamagedError) as error:
            lines.append(Unreadable(short_subject(messages[0].subject), str(error), data))
    return lines


async def _tree(store: Store, root: Address) -> AsyncIterator[Content]:
    end, threads = await _end(store), [root.thread]
    while threads:
        address = Address(root.tenant, threads.pop())
        lines = await _read(store, end, store.subjects.log(address))
        try:
            recording = _recording(address, lines)
        except ErasedError:
            if address == root:
                raise
            continue
        if address == root and not lines:
            raise NotFoundError(f"There is no thread {root.thread!r}.")
        threads += reversed(recording.children)
        for line in lines:
            yield line


def _recording(address: Address, lines: list[Content]) -> Recording:
    commits = []
    for number, line in enumerate(lines, 1):
        if isinstance(line, Unreadable):
            raise DamagedError(f"Message {number} of thread {address.thread!r} cannot be read: {line.reason}")
        assert isinstance(line, OfThread)
        if (commit := line.commit()).number != number:
            raise DamagedError(f"Commit {number} of thread {address.thread!r} is missing from the log.")
        commits.append(commit)
    return Recording(address, commits)


async def everything(store: Store) -> AsyncIterator[Content]:
    end = await _end(store)
    async for subjects in _subjects(store, end):
        for lines in await asyncio.gather(*map(partial(_read, store, end), subjects)):
            for line in lines:
                yield line


async def _subjects(store: Store, end: int) -> AsyncIterator[list[str]]:
    """Each subject of the log once, a few at a time, in the order of their first messages."""
    recent: dict[str, None] = {}
    found: list[Stored] = []

    async def beginning() -> list[str]:
        firsts = await asyncio.gather(*(store.bus.next(store.subjects.LOG, each.subject, 0) for each in found))
        return [
            each.subject for each, first in zip(found, firsts, strict=True) if first and first.sequence >= each.sequence
        ]

    async for stored in scan(store.bus, store.subjects.LOG, store.subjects.every_log, 0, end):
        if stored.sequence > end:
            break
        if stored.subject not in recent:
            found.append(stored)
        recent.pop(stored.subject, None)
        recent[stored.subject] = None
        if len(recent) > REMEMBERED_SUBJECTS:
            del recent[next(iter(recent))]
        if len(found) == AT_ONCE:
            yield await beginning()
            found.clear()
    yield await beginning()


async def _end(store: Store) -> int:
    last = await store.bus.last(store.subjects.LOG, store.subjects.every_log)
    return last.sequence if last else 0


async def _read(store: Store, end: int, subject: str) -> list[Content]:
    """Up to `end`, so that a parent and its children are of one moment. An erasure since then counts too."""
    messages = [stored async for stored in scan(store.bus, store.subjects.LOG, subject, 0)]
    if not any(is_tombstone(each.data) for each in messages):
        messages = list(takewhile(lambda each: each.sequence <= end, messages))
    return await lines_of(messages, store.blobs.get)
