"""Erasing from journals: all of one, or only the commits that came from a thread or a user."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from msgspec import structs

from threadline.bus.base import WrongSequenceError
from threadline.core.events import FORMAT
from threadline.core.values import encode
from threadline.errors import BusyError
from threadline.memory import events as memory
from threadline.store import Store
from threadline.store.books import MAX_TRIES
from threadline.store.journals import Journal, JournalCommit, Journals, Place
from threadline.store.log import FencedError
from threadline.store.reading import scan
from threadline.store.schedules import ScheduleEvent, ScheduleSet
from threadline.store.subjects import JournalName
from threadline.store.tombstones import Tombstone, is_tombstone, tombstone_in

Commits = Sequence[JournalCommit[Any]]
Choice = Callable[[Commits, Place], Awaitable[tuple[Commits, Place]]]
"""Gives the commits to erase, and the head once it has appended whatever it must."""

MAX_STRETCHES = 10_000
"""In one tombstone, so that it fits in a message."""


def opened(store: Store, name: JournalName, events: Any = Any) -> Journal[Any]:
    return Journals[Any](store, name.kind, events).of(name.tenant, name.name)


async def bury(store: Store, name: JournalName, cause: str, choose: Choice | None = None, events: Any = Any) -> None:
    """Append a tombstone over the chosen commits, or over all."""
    journal = opened(store, name, events)
    for _ in range(MAX_TRIES):
        with suppress(WrongSequenceError, FencedError):
            surviving, place = await journal.surviving()
            commits: Commits = [commit for commit in surviving if commit.events]
            if choose:
                commits, place = await choose(commits, place)
            if not commits:
                return
            only = _stretches(commits)[:MAX_STRETCHES] if choose else None
            stone = Tombstone(FORMAT, store.bus.unique(), store.bus.now(), cause, place.events, only)
            await store.bus.append(journal.subject, encode(stone), expect=place.sequence)
            if only is None:
                return
    raise BusyError(f"Too many others are writing to a journal of {name.kind} at this moment. Erase again.")


async def covered(store: Store, name: JournalName) -> list[int]:
    """The sequences of the commits that are still stored behind its tombstones, oldest first."""
    journal, firsts, stones = opened(store, name), {}, []
    async for stored in scan(store.bus, store.subjects.LOG, journal.subject, 0):
        if is_tombstone(stored.data):
            stones.append(tombstone_in(stored.data))
        else:
            firsts[stored.sequence] = journal.kind.decode(stored)[0].first
    return [sequence for sequence, first in firsts.items() if any(each and each.covers(first) for each in stones)]


def _stretches(commits: Commits) -> tuple[tuple[int, int], ...]:
    stretches: list[tuple[int, int]] = []
    for commit in commits:
        first = stretches.pop()[0] if stretches and stretches[-1][1] + 1 == commit.first else commit.first
        stretches.append((first, commit.first + len(commit.events) - 1))
    return tuple(stretches)


def written_from(threads: Collection[str], commits: Commits) -> Commits:
    """The threads' writes to memory. Where one was a key's last, the earlier ones too, or the key would come back."""
    keys = {
        key for key, event in {e.key: e for each in commits for e in each.events}.items() if event.thread in threads
    }
    return [each for each in commits if any(event.thread in threads or event.key in keys for event in each.events)]


async def bury_memories(store: Store, name: JournalName, cause: str, threads: Collection[str]) -> None:
    """Other threads' memories that share a commit with an erased key are written again first."""
    journal = opened(store, name, memory.MemoryEvent)

    async def choose(commits: Commits, place: Place) -> tuple[Commits, Place]:
        latest = {event.key: event for commit in commits for event in commit.events}
        chosen = written_from(threads, commits)
        for commit in chosen:
            spared = [each for each in commit.events if latest[each.key] is each and each.thread not in threads]
            if spared:
                age = store.bus.now() - commit.at
                _, place = await journal.append([_aged(each, age) for each in spared], after=place)
        return chosen, place

    await bury(store, name, cause, choose, memory.MemoryEvent)


def _aged(event: memory.MemoryEvent, seconds: float) -> memory.MemoryEvent:
    if isinstance(event, memory.Forgotten) or event.ttl is None:
        return event
    if event.ttl <= seconds:
        return memory.Forgotten(event.key, found=False, thread=event.thread)
    return structs.replace(event, ttl=event.ttl - seconds)


def schedules_of(user: str, commits: Commits) -> set[str]:
    """Those that were last set for this user, deleted ones too."""
    latest = {e.name: e.schedule.user for each in commits for e in each.events if isinstance(e, ScheduleSet)}
    return {name for name, whose in latest.items() if whose == user}


def scheduled_for(user: str, commits: Commits) -> Commits:
    names = schedules_of(user, commits)
    return [
        commit
        for commit in commits
        if any(e.name in names or (isinstance(e, ScheduleSet) and e.schedule.user == user) for e in commit.events)
    ]


async def bury_schedules(store: Store, name: JournalName, cause: str, user: str) -> None:
    async def choose(commits: Commits, place: Place) -> tuple[Commits, Place]:
        return scheduled_for(user, commits), place

    await bury(store, name, cause, choose, ScheduleEvent)
