"""The threads that hold what a thread holds, and so go with it."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from threadline.core.events import StepCompleted, StepFailed, StepReportedLate
from threadline.core.thread import Address
from threadline.erasure.survey import Survey, deed_of
from threadline.errors import DamagedError, NewerFormatError
from threadline.past.recording import Recording
from threadline.store import Store
from threadline.store.log import decode_commit
from threadline.store.reading import scan
from threadline.store.tombstones import is_tombstone


async def relatives(store: Store, survey: Survey, address: Address, *, forks: bool) -> set[str]:
    """Its children, even those that have yet to begin, and with `forks` each fork that holds a part of it."""
    recording = await _recording(store, address)
    found = survey.children.get(address.thread, set()) | set(recording.children if recording else ())
    if not forks:
        return found
    found |= survey.forks.get(address.thread, set())
    above = {fork for ancestor in _ancestors(survey, address.thread) for fork in survey.forks.get(ancestor, ())}
    if above and recording:
        outcomes = {
            deed_of(msgspec.to_builtins(entry.event))
            for entry in recording.entries()
            if isinstance(entry.event, StepCompleted | StepFailed | StepReportedLate)
        }
        found |= {fork for fork in above if survey.deeds.get(fork, set()) & outcomes}
    return found


def _ancestors(survey: Survey, thread: str) -> Iterator[str]:
    seen = {thread}
    while (parent := survey.parents.get(thread)) and (thread := parent.thread) not in seen:
        seen.add(thread)
        yield thread


async def _recording(store: Store, address: Address) -> Recording | None:
    """Also from behind a tombstone. None if it is not whole, as when an earlier try has begun to delete it."""
    with suppress(DamagedError, NewerFormatError):
        commits = [
            await store.log.whole(address, decode_commit(stored.data))
            async for stored in scan(store.bus, store.subjects.LOG, store.subjects.log(address), 0)
            if not is_tombstone(stored.data)
        ]
        if commits and commits[-1].number == len(commits):
            return Recording(address, commits)
    return None
