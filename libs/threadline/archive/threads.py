"""Copying one thread of an archive into the log."""

from msgspec import structs

from threadline.archive.reading import ThreadPart
from threadline.archive.receipts import Imported, Paused
from threadline.core import endings
from threadline.core.draft import Draft
from threadline.core.events import FORMAT, IMPORTING
from threadline.core.thread import Thread
from threadline.errors import ConflictError, DamagedError, ErasedError, NewerFormatError
from threadline.past import adoption
from threadline.past.recording import Recording
from threadline.store import Store
from threadline.store.folds import Fold
from threadline.store.registry import CLOCK
from threadline.store.tombstones import is_tombstone


async def meet(store: Store, part: ThreadPart) -> Fold | None:
    """The thread as far as it is here, or None if nothing is left to copy. Raises `ConflictError` or `ErasedError`."""
    address = part.state.address
    name = f"The thread {address.thread!r} of tenant {address.tenant!r}"
    last = await store.bus.last(store.subjects.LOG, store.subjects.log(address))
    if last is None:
        return Fold(part.state)
    if is_tombstone(last.data):
        if part.tombstone is None:
            raise ErasedError(f"{name} was erased here, and cannot come back.")
        return None
    if part.tombstone is not None:
        raise ConflictError(f"{name} is here, and was erased where the file came from. An import erases nothing.")
    try:
        here = [each async for each in store.log.read(address, through=last.sequence)]
    except (DamagedError, NewerFormatError) as error:
        raise ConflictError(f"{name} is here, and cannot be read: {error}") from None
    for (ours, _), theirs in zip(here, part.commits, strict=False):
        if (ours.id, ours.events) != (theirs.id, theirs.events):
            raise ConflictError(f"{name} is here already, and differs from event {theirs.first} on.")
    head = here[-1][0]
    if head.lease == IMPORTING:
        if len(here) > len(part.commits):
            raise ConflictError(f"{name} is partly imported from a later export. Import that one again.")
    elif len(here) >= len(part.commits):
        return None
    elif head.lease is not None or _before(part, len(here)).queue:
        raise ConflictError(f"{name} has a run under way here, and differs in that the file has more of it.")
    return Fold(part.state, head, last.sequence)


def _before(part: ThreadPart, commits: int) -> Thread:
    return Recording(part.state.address, part.commits).at(part.commits[commits].first - 1)


async def copy(store: Store, part: ThreadPart, cause: adoption.Cause, receipt: Imported) -> None:
    """Until the last commit, the lease keeps workers off. So a copy that is cut off starts nothing, and can go on."""
    if (fold := await meet(store, part)) is None:
        receipt.unchanged += 1
        return
    thread, address = part.state, part.state.address
    receipt.threads += 1
    if part.tombstone is not None:
        await store.bus.append(store.subjects.log(address), part.tombstone, expect=0)
        return
    # The file's cursors count another inbox, whose sequences this one will use again.
    last, cursor = part.commits[-1], fold.cursor
    needs_adoption = adoption.is_needed(thread) or fold.number == last.number
    for commit in part.commits[fold.number :]:
        lease = None if commit is last and not needs_adoption else IMPORTING
        ours = structs.replace(commit, format=FORMAT, cursor=cursor, lease=lease, blob=None)
        fold.reach(*await store.log.write(address, ours, after=fold.sequence))
    if not needs_adoption:
        return
    draft = Draft(thread, store.bus.now())
    if last.agent == CLOCK:  # Its schedule comes in paused, and gets a new clock when it is resumed.
        for id in list(thread.queue):
            endings.cancel(draft, thread.runs[id])
    adoption.adopt(draft, cause)
    draft.heard = len(draft.events)
    await store.log.append(fold, draft, agent=last.agent, cursor=cursor, lease=None, claims=last.claims)
    receipt.paused += [Paused(address.tenant, address.thread, id) for id in thread.queue if not thread.runs[id].parent]
