"""Removing bytes from NATS's files.

The server overwrites a message that is deleted by its sequence. One that was acknowledged, replaced or purged by
subject is only marked, and its bytes stay until their file of up to 8 MB is emptied or compacted. So:

- a commit, and a piece of a blob, is never replaced, and is deleted by its sequence;
- snapshots replace each other, and are only a cache, so their whole stream is cleared;
- commands are acknowledged, and others' must keep their sequences, so the server is made to compact their file.
"""

from collections import Counter

from threadline.bus.base import MAX_MESSAGE_BYTES
from threadline.core.commands import Returned
from threadline.core.messages import NO_USAGE
from threadline.core.options import Parent
from threadline.core.steps import Ending
from threadline.core.thread import Address
from threadline.core.values import Failure, encode
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import route_of
from threadline.store.tombstones import is_tombstone

LARGEST_FILE_BYTES = 8 * 1024 * 1024
STALE_PADDING_SECONDS = 60


async def belongings(store: Store, address: Address) -> dict[tuple[str, str], list[int]]:
    """The sequences of a thread's messages, by kind and stream, in the order in which to delete them."""
    subjects = store.subjects
    places = {
        ("timers", subjects.TIMERS): subjects.timer(address, "*"),
        ("commands", subjects.INBOX): subjects.inbox(address, None, "*"),
        ("snapshots", subjects.SNAPSHOTS): f"{subjects.snapshot(address)}.*",
        ("blob pieces", subjects.BLOBS): subjects.blobs(address),
        ("commits", subjects.LOG): subjects.log(address),
    }
    return {
        (kind, stream): [
            stored.sequence
            async for stored in scan(store.bus, stream, pattern, 0)
            if stream != subjects.LOG or not is_tombstone(stored.data)
        ]
        for (kind, stream), pattern in places.items()
    }


async def wipe(store: Store, address: Address, *, commits: bool = True) -> Counter[str]:
    """Delete what an erased thread has in NATS, but for its tombstone. Its commits are how a second try finds it."""
    removed: Counter[str] = Counter()
    for (kind, stream), sequences in (await belongings(store, address)).items():
        if stream == store.subjects.LOG and not commits:
            continue
        removed[kind] += len(sequences)
        if stream == store.subjects.SNAPSHOTS and sequences:
            await store.bus.clear(stream)
            continue
        for sequence in sequences:
            await store.bus.delete(stream, sequence)
    await store.bus.publish(store.subjects.erasures, encode(address))
    return removed


async def tell_parent(store: Store, tenant: str, parent: Parent) -> None:
    """Else it would wait for ever. A parent that does not wait ignores it."""
    address = Address(tenant, parent.thread)
    last = await store.bus.last(store.subjects.LOG, store.subjects.log(address))
    if last is not None and not is_tombstone(last.data):
        ending = Ending("failed", error=Failure("erased", "Its thread was erased."))
        await store.inbox.send(address, parent.agent, Returned(parent.run, parent.step, ending, NO_USAGE, True))


async def compact_inbox(store: Store) -> bool:
    """Have the server drop acknowledged commands from the inbox's newest file. Says whether commands are pending.

    With none pending there are no files. Else padding fills the file, so that it is closed, and deleting the padding
    newest first leaves it over half empty, at which the server writes it again with only what is pending.
    """
    bus, subjects = store.bus, store.subjects
    async for stored in scan(bus, subjects.INBOX, subjects.padding("*"), 0):
        if int(route_of(stored.subject).address.thread) < bus.now() - STALE_PADDING_SECONDS:
            await bus.delete(subjects.INBOX, stored.sequence, overwrite=False)
    if await bus.next(subjects.INBOX, subjects.every_inbox, 0) is None:
        return False
    subject, padding = subjects.padding(str(int(bus.now()))), []
    try:
        # The first is small, so that it lands in that file however full it is.
        for size in (1, *[MAX_MESSAGE_BYTES] * (LARGEST_FILE_BYTES // MAX_MESSAGE_BYTES)):
            padding.append(await bus.append(subject, bytes(size)))
    finally:
        for sequence in reversed(padding):
            await bus.delete(subjects.INBOX, sequence, overwrite=False)
    return True
