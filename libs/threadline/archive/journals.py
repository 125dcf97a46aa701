"""Checking one journal of an archive, and copying it into the log.

A journal that has gone two ways is refused, unless it is a book. Each tenant has one of those for each kind, and an app
writes to it just by starting. So a book takes the entries whose names it has never had, and keeps its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import structs

from threadline.archive.reading import JournalPart, at_line
from threadline.archive.receipts import Imported, Kept, LeftOut, PausedSchedule
from threadline.bus import Stored
from threadline.bus.base import MAX_MESSAGE_BYTES
from threadline.core.values import encode
from threadline.errors import ConflictError, DamagedError, NewerFormatError
from threadline.memory import events as memory
from threadline.memory.options import SCOPE_KINDS
from threadline.store import Store, checkpoints, keys, runtime_agents, schedules, subscriptions
from threadline.store.journals import Erasure, JournalCommit, Journals, Place
from threadline.store.reading import scan
from threadline.store.tombstones import Tombstone

Commit = JournalCommit[Any]

_BOOKS: dict[str, tuple[Any, Any]] = {
    "agents": (runtime_agents.AgentEvent, runtime_agents.apply),
    "schedules": (schedules.ScheduleEvent, schedules.apply),
    "subscriptions": (subscriptions.SubscriptionEvent, subscriptions.apply),
    keys.KIND: (keys.KeyEvent, keys.apply),
}
_KINDS: dict[str, tuple[Any, int]] = {
    **{kind: (events, 1) for kind, (events, _) in _BOOKS.items()},
    **{f"memory-{kind}": (memory.MemoryEvent, memory.FORMAT) for kind in SCOPE_KINDS},
    checkpoints.KIND: (checkpoints.CheckpointEvent, 1),
}


class Plan(NamedTuple):
    subject: str
    after: int
    messages: list[bytes]
    paused: list[str]
    kept: list[str]
    """The names of a book's entries that are in the file too."""
    erased: str | None


def _journals(store: Store, kind: str) -> Journals[Any]:
    try:
        return Journals(store, kind, *_KINDS.get(kind, (Any, 1)))
    except ValueError as error:
        raise DamagedError(str(error)[:300]) from None


def checked(store: Store, part: JournalPart, file: str) -> list[Commit]:
    commits: list[Commit] = []
    with at_line(file, part.line):
        journals = _journals(store, part.name.kind)
        subject = journals.of(part.name.tenant, part.name.name).subject
    for line, data in part.messages:
        with at_line(file, line):
            if len(data) > MAX_MESSAGE_BYTES:
                raise DamagedError(f"Its message is over the limit of {MAX_MESSAGE_BYTES} bytes.")
            commits.append(journals.decode(Stored(subject, 0, data))[0])
    stones, expected, entries = _stones(commits), 1, dict[Any, Any]()
    for (line, _), commit in zip(part.messages, commits, strict=True):
        with at_line(file, line):
            if commit.first < expected or (commit.first > expected and not _is_covered(expected, stones)):
                raise DamagedError(f"Event {expected} of the journal should be here, and this is {commit.first}.")
            expected = commit.first + len(commit.events)
            try:
                for event in commit.events if part.name.kind in _BOOKS else ():
                    _BOOKS[part.name.kind][1](entries, event)
            except LookupError:
                raise DamagedError("It changes an entry that no line before it made.") from None
    return commits


async def meet(store: Store, part: JournalPart, file: str) -> Plan:
    """What there is to append. Raises `ConflictError`."""
    tenant, kind, name = part.name
    theirs, journals = checked(store, part, file), _journals(store, kind)
    subject, called = store.subjects.journal(part.name), f"The {kind} journal {name!r} of tenant {tenant!r}"
    try:
        here = [journals.decode(stored) async for stored in scan(store.bus, store.subjects.LOG, subject, 0)]
    except (DamagedError, NewerFormatError) as error:
        raise ConflictError(f"{called} is here, and cannot be read: {error}") from None
    ours, head = [commit for commit, _ in here], here[-1][1] if here else Place()
    stones, known, offered = _stones(ours), set(map(_key, ours)), set(map(_key, theirs))
    unknown = [each for each in theirs if _key(each) not in known]
    new = [each for each in unknown if not _was_erased(each, stones)]
    erased = f"{called} has commits in the file that were erased here." if len(new) < len(unknown) else None
    own = [each for each in ours if _key(each) not in offered]
    kept: list[str] = []
    if new and own:
        if kind not in _BOOKS:
            raise ConflictError(f"{called} is here already, and differs from event {new[0].first} on.")
        new, kept = _merged(new, own, head)
    paused: list[str] = []
    if kind == "schedules":
        new, paused = _stopped(new, _clocks(theirs))
    messages = [
        each.tombstone if isinstance(each, Erasure) else structs.replace(each, format=journals.format) for each in new
    ]
    return Plan(subject, head.sequence, list(map(encode, messages)), paused, kept, erased)


async def copy(store: Store, part: JournalPart, file: str, receipt: Imported) -> None:
    subject, after, messages, paused, kept, erased = await meet(store, part, file)
    for data in messages:
        after = await store.bus.append(subject, data, expect=after)
    receipt.journals += bool(messages)
    receipt.unchanged += not messages
    receipt.paused_schedules += [PausedSchedule(part.name.tenant, name) for name in paused]
    receipt.left_out += [LeftOut(part.line, erased)] if erased else []
    receipt.kept += [Kept(part.name.tenant, part.name.kind, name) for name in kept]


def _key(commit: Commit) -> tuple[str, float]:
    """An id may be a writer's own, which another log has too."""
    return commit.id, commit.at


def _stones(commits: Sequence[Commit]) -> list[Tombstone]:
    return [commit.tombstone for commit in commits if isinstance(commit, Erasure)]


def _is_covered(event: int, stones: Sequence[Tombstone]) -> bool:
    return any(stone.covers(event) for stone in stones)


def _was_erased(commit: Commit, stones: Sequence[Tombstone]) -> bool:
    """A journal that was erased whole takes nothing from before then, even what it never held."""
    later = [stone for stone in stones if commit.at <= stone.at]
    is_whole = any(stone.only is None for stone in later)
    return is_whole or (not isinstance(commit, Erasure) and _is_covered(commit.first, later))


def _merged(new: Sequence[Commit], own: Sequence[Commit], head: Place) -> tuple[list[Commit], list[str]]:
    taken = {_entry(event) for commit in own for event in commit.events}
    merged, position = [], head.events
    for commit in new:
        if events := tuple(event for event in commit.events if _entry(event) not in taken):
            merged.append(structs.replace(commit, first=position + 1, events=events))
            position += len(events)
    return merged, sorted(taken.intersection(_entry(event) for commit in new for event in commit.events))


def _entry(event: Any) -> str:
    if isinstance(event, subscriptions.SubscriptionEvent):
        return f"{event.topic} to {event.agent}"
    return event.info.name if isinstance(event, runtime_agents.AgentDefined) else str(event.name)


def _clocks(commits: Sequence[Commit]) -> set[str]:
    """The clocks of the schedules that are not paused."""
    entries: dict[str, schedules.Scheduled] = {}
    for commit in commits:
        for event in commit.events:
            schedules.apply(entries, event)
    return {entry.clock for entry in entries.values() if entry.clock is not None}


def _stopped(commits: Sequence[Commit], clocks: set[str]) -> tuple[list[Commit], list[str]]:
    """With a pause for each event that set one of these clocks going, so that no schedule is ever running here."""
    names = []

    def stop(event: schedules.ScheduleEvent) -> schedules.ScheduleEvent:
        if not isinstance(event, schedules.ScheduleSet | schedules.ScheduleResumed) or event.clock not in clocks:
            return event
        names.append(event.name)
        is_set = isinstance(event, schedules.ScheduleSet)
        return structs.replace(event, clock=None) if is_set else schedules.SchedulePaused(event.name)

    return [structs.replace(commit, events=tuple(map(stop, commit.events))) for commit in commits], names
