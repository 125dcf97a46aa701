"""Checkpoints: names for points in a thread. The log has the rest, so one holds no copy of anything."""

import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from threadline.client.runs import Runs
from threadline.core import events as ev
from threadline.core.messages import Message
from threadline.core.values import check_name
from threadline.errors import BusyError, ConflictError, InvalidError, NotFoundError
from threadline.past.recording import Recording
from threadline.store.books import MAX_TRIES
from threadline.store.checkpoint_writes import CheckpointWrite, journal_for, write
from threadline.store.checkpoints import CheckpointDeleted, CheckpointEvent, CheckpointSaved
from threadline.store.journals import Journal, Place
from threadline.store.log import FencedError

MAX_CHECKPOINTS = 100
"""Named ones, in one thread."""

AUTOMATIC_CHECKPOINTS = 10

_AUTOMATIC = re.compile("auto-[0-9]+")


class Checkpoint(Struct, frozen=True):
    name: str
    thread: str
    event: int
    """It stands just after this event."""
    saved: float
    """In seconds since the Unix epoch."""
    automatic: bool = False


class LoadedCheckpoint(Checkpoint, frozen=True, kw_only=True):
    history: list[Message]
    """As `Client.history` gave it then."""
    state: dict[str, Any]


class Checkpointing(Runs):
    async def recording(self, thread: str) -> Recording:
        """The thread's whole record, from which its conversation, state and model requests at any event are made."""
        if (recording := await self.store.log.recording(self._address(thread))) is None:
            raise NotFoundError(f"There is no thread {thread!r}.")
        return recording

    async def save_checkpoint(
        self, thread: str, name: str, *, at: int | None = None, replace: bool = False
    ) -> Checkpoint:
        """Name the event `at`, or else the last. A name that stands for another event moves only with `replace`."""
        _check_own(name)
        recording = await self.recording(thread)
        event = recording.entry(recording.last if at is None else at).id

        def decide(named: dict[str, Checkpoint]) -> CheckpointSaved | None:
            if (old := named.get(name)) is None and len(named) >= MAX_CHECKPOINTS:
                raise ConflictError(f"A thread may have {MAX_CHECKPOINTS} named checkpoints. Delete one.")
            if old is not None and old.event != event and not replace:
                raise ConflictError(
                    f"The checkpoint {name!r} stands at event {old.event}. Replace it, or choose another name."
                )
            return None if old is not None and old.event == event else CheckpointSaved(name, event)

        before, saved = await self._change(thread, decide)
        return before[name] if saved is None else Checkpoint(name, thread, event, saved)

    async def checkpoints(self, thread: str) -> list[Checkpoint]:
        """The named ones, and one for the end of each of the last ten runs, in the order of their events."""
        automatic, (named, _) = _automatic(await self.recording(thread)), await self._named(thread)
        return sorted([*automatic, *named.values()], key=lambda each: each.event)

    async def checkpoint(self, thread: str, name: str) -> LoadedCheckpoint:
        """With the conversation and the state as they were there. The thread stays as it is: `fork` goes on from it."""
        check_name("checkpoint's name", name)
        named, _ = await self._named(thread)  # First, so that the recording reaches as far as any of them.
        recording = await self.recording(thread)
        known = named | {each.name: each for each in _automatic(recording)}
        if name not in known:
            raise NotFoundError(f"The thread {thread!r} has no checkpoint {name!r}.")
        there = recording.at(known[name].event)
        return LoadedCheckpoint(*structs.astuple(known[name]), history=there.history, state=there.state)

    async def delete_checkpoint(self, thread: str, name: str) -> bool:
        """Says whether there was one. Only the name goes, and no event."""
        _check_own(name)
        before, _ = await self._change(thread, lambda named: CheckpointDeleted(name) if name in named else None)
        return name in before

    def _journal(self, thread: str) -> Journal[CheckpointEvent]:
        return journal_for(self.store, self._address(thread))

    async def _named(self, thread: str) -> tuple[dict[str, Checkpoint], Place]:
        commits, place = await self._journal(thread).surviving()
        named: dict[str, Checkpoint] = {}
        for commit in commits:
            for event in commit.events:
                named.pop(event.name, None)
                if isinstance(event, CheckpointSaved):
                    named[event.name] = Checkpoint(event.name, thread, event.event, commit.at)
        return named, place

    async def _change(
        self, thread: str, decide: Callable[[dict[str, Checkpoint]], CheckpointEvent | None]
    ) -> tuple[dict[str, Checkpoint], float | None]:
        """Gives those that there were before, and the time of the change if there was one."""
        for _ in range(MAX_TRIES):
            named, place = await self._named(thread)
            if (event := decide(named)) is None:
                return named, None
            with suppress(FencedError):
                return named, await write(self.store, CheckpointWrite(self._address(thread), event, place))
        raise BusyError("Too many others are changing this thread's checkpoints at this moment. Try again.")


def _automatic(recording: Recording) -> list[Checkpoint]:
    ends = (
        each for each in recording.entries() if isinstance(each.event, ev.RunCompleted | ev.RunFailed | ev.RunCancelled)
    )
    thread = recording.address.thread
    return [Checkpoint(f"auto-{end.id}", thread, end.id, end.at, True) for end in deque(ends, AUTOMATIC_CHECKPOINTS)]


def _check_own(name: str) -> None:
    check_name("checkpoint's name", name)
    if _AUTOMATIC.fullmatch(name):
        raise InvalidError(f"A name such as {name!r} is an automatic checkpoint's, which cannot be saved or deleted.")
