"""Whether what is in only one of the log and Postgres has been lost from the other, or was erased."""

import re
from contextlib import suppress

from threadline.bus import Stored
from threadline.errors import DamagedError
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import journal_of
from threadline.store.tombstones import tombstone_in

HEADER_BYTES = 4096
"""A commit's id and first event are named within so many."""

_ID = re.compile(rb'"id":"([^"]+)"')
_FIRST = re.compile(rb',"first":(\d{1,18}),')


def log_subject(subject: str) -> str:
    """Of the thread or journal that a commit or a piece of a blob belongs to."""
    namespace, _, tenant, thread, *_ = subject.split(".")
    return f"{namespace}.log.{tenant}.{thread}"


async def is_erased(store: Store, message: Stored) -> bool:
    """Whether a tombstone in the log covers this commit, of which the header is enough, or this piece of a blob."""
    bus, stream = store.bus, store.subjects.LOG
    if not re.fullmatch(r"[\w-]+\.(log|blob)(\.[^\s.*>]+){2,}", message.subject):
        return False
    subject = log_subject(message.subject)
    with suppress(DamagedError):
        if journal_of(subject) is None:
            last = await bus.last(stream, subject)
            is_before = last is not None and (subject != message.subject or message.sequence < last.sequence)
            return is_before and last is not None and tombstone_in(last.data) is not None
        first = _FIRST.search(message.data, 0, HEADER_BYTES)
        async for later in scan(bus, stream, subject, message.sequence):
            if (stone := tombstone_in(later.data)) and (stone.only is None or (first and stone.covers(int(first[1])))):
                return True
    return False


async def is_lost(store: Store, commit: Stored) -> bool:
    """Whether the log lacks a commit that Postgres has. A copy that differs under the same id is only damaged."""
    found = await store.bus.next(store.subjects.LOG, store.subjects.every_log, commit.sequence - 1)
    if found is not None and found.sequence == commit.sequence:
        ours, theirs = _ID.search(commit.data, 0, HEADER_BYTES), _ID.search(found.data, 0, HEADER_BYTES)
        if ours is None or (theirs is not None and ours[1] == theirs[1]):
            return False
    return not await is_erased(store, commit)


async def is_piece_lost(store: Store, subject: str) -> bool:
    is_stored = re.fullmatch(r"[^\s.*>]+(\.[^\s.*>]+)+", subject) and await store.bus.last(
        store.subjects.BLOBS, subject
    )
    return not is_stored and not await is_erased(store, Stored(subject, 0, b""))
