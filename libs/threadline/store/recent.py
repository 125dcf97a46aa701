"""An agent's latest threads, from the log alone."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import NamedTuple

import msgspec

from threadline.errors import ErasedError
from threadline.past.recording import Recording
from threadline.store import Store
from threadline.store.log import decode_commit
from threadline.store.reading import scan
from threadline.store.subjects import address_of, journal_of

WINDOW = 4096
"""The log cannot be read backwards, so it is read forwards in stretches of this many sequences, from the last."""

MAX_KEPT_BYTES = 8192
"""A thread with a larger commit is read on its own, so that a stretch stays small."""

Stretch = dict[str, list[bytes | None]]
"""Each thread's commits, the most recently active thread first. None stands for one that was not kept."""


class Glimpse(NamedTuple):
    """What the stretches held of a thread. It is quick to hand to another process."""

    subject: str
    kept: list[bytes | None]


class _Owned(msgspec.Struct):
    agent: str | None = None


_owners = msgspec.json.Decoder(_Owned)


async def recent_threads(store: Store, tenant: str, agent: str, limit: int) -> AsyncGenerator[Glimpse]:
    """The most recently active threads that the agent owns, roughly newest first.

    Most lie within two stretches. Reading each on its own would take longer than replaying it.
    """
    seen, carried = set[str](), Stretch()
    async with aclosing(_stretches(store, tenant, agent)) as stretches:
        async for stretch in stretches:
            for subject, later in carried.items():
                await asyncio.sleep(0)  # The next stretch gets its turn.
                yield Glimpse(subject, stretch.get(subject, []) + later)
            unseen = [subject for subject in stretch if subject not in seen]
            carried = {subject: stretch[subject] for subject in unseen[: limit - len(seen)]}
            seen |= carried.keys()
            if not carried and len(seen) == limit:
                return


async def _stretches(store: Store, tenant: str, agent: str) -> AsyncGenerator[Stretch]:
    """The last one is empty. Each is fetched while the one before it is in use."""
    pattern = store.subjects.of_tenant("log", tenant)
    prefix, own = pattern.removesuffix(">"), 0

    async def read(end: int) -> Stretch:
        nonlocal own
        # NATS takes longer to filter a message than to send it. So where most are this tenant's, it sends them all.
        asked = store.subjects.every_log if own > WINDOW / 2 else pattern
        stretch, own = Stretch(), 0
        async for stored in scan(store.bus, store.subjects.LOG, asked, max(end - WINDOW, 0), end):
            if stored.sequence > end:
                break
            if not stored.subject.startswith(prefix):
                continue
            own += 1
            if stored.subject not in stretch and journal_of(stored.subject) is not None:
                continue
            is_wanted = _owners.decode(stored.data).agent == agent
            if is_wanted or stored.subject in stretch:  # A tombstone names no agent.
                stretch[stored.subject] = commits = stretch.pop(stored.subject, [])
                commits.append(stored.data if is_wanted and len(stored.data) <= MAX_KEPT_BYTES else None)
        return dict(reversed(stretch.items()))

    last = await store.bus.last(store.subjects.LOG, pattern)
    end = last.sequence if last else 0
    reading = asyncio.create_task(read(end))
    try:
        while end > 0:
            stretch, end = await reading, end - WINDOW
            reading = asyncio.create_task(read(end))
            yield stretch
        yield {}
    finally:
        reading.cancel()


async def completed(store: Store, glimpse: Glimpse) -> Recording | None:
    """None if it has been erased."""
    subject, kept = glimpse
    address, commits = address_of(subject), [decode_commit(each) for each in kept if each is not None]
    if None not in kept and commits[-1].number == len(commits) and not any(each.blob for each in commits):
        return Recording(address, commits)
    with suppress(ErasedError):
        return await store.log.recording(address)
    return None
