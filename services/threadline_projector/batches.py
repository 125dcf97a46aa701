"""Reading the log in batches of a bounded size. A message that cannot be read becomes a problem, never an error."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from threadline.bus import Stored
from threadline.core.thread import Address
from threadline.errors import DamagedError, NewerFormatError
from threadline.postgres.connections import without_nul
from threadline.store import Store
from threadline.store.log import decode_commit, with_events
from threadline.store.subjects import address_of, journal_of
from threadline.store.tombstones import is_tombstone
from threadline_projector.database import Problem
from threadline_projector.rows import Logged

BATCH_COMMITS = 2000
BATCH_BYTES = 16 * 1024 * 1024
"""A batch ends with the commit that takes it past this, blobs included."""

MAX_DETAIL = 500


class Item(NamedTuple):
    stored: Stored
    logged: Logged | None
    """None if the message changes no row."""
    problem: Problem | None = None

    def refused(self, reason: str) -> "Item":
        detail = f"Postgres refused this commit's rows: {reason}."
        return Item(self.stored, None, _problem(self.stored, "refused", detail))


async def read_batch(store: Store, after: int) -> list[Item]:
    """It may stop short of the newest."""
    messages = await store.bus.read(store.subjects.LOG, store.subjects.every_log, after, BATCH_COMMITS)
    return await _open(store, messages)


async def read_through(store: Store, after: int, through: int) -> AsyncIterator[list[Item]]:
    """Every message between two sequences. When a replica that lags has none, the leader has the last word."""
    while after < through:
        batch = await read_batch(store, after)
        if not batch and (found := await store.bus.next(store.subjects.LOG, store.subjects.every_log, after)):
            batch = await _open(store, [found])
        if not (batch := [item for item in batch if item.stored.sequence <= through]):
            return
        yield batch
        after = batch[-1].stored.sequence


async def _open(store: Store, messages: list[Stored]) -> list[Item]:
    batch: list[Item] = []
    addresses: dict[str, Address] = {}
    size = 0
    for stored in messages:
        if is_tombstone(stored.data):  # Storing it is enough: a trigger on `commits` deletes what it covers.
            batch.append(Item(stored, None))
            continue
        address = addresses.get(stored.subject)
        if address is None:
            if journal_of(stored.subject):  # Kept whole. Only the service that writes it knows its events.
                batch.append(Item(stored, None))
                continue
            address = addresses[stored.subject] = address_of(stored.subject)
        code, content = "not_a_commit", stored.data
        try:
            commit = decode_commit(content)
            if commit.blob is not None:
                code = "damaged_blob"
                content = await store.blobs.get(address, commit.blob)
                commit = with_events(commit, content)
        except (DamagedError, NewerFormatError) as error:
            code = "newer_format" if isinstance(error, NewerFormatError) else code
            batch.append(Item(stored, None, _problem(stored, code, str(error))))
        else:
            batch.append(Item(stored, Logged(address, commit), _note_nul(stored, content)))
        size += len(content)
        if size > BATCH_BYTES:
            break
    return batch


def _note_nul(stored: Stored, content: bytes) -> Problem | None:
    if without_nul(content) == content:
        return None
    return _problem(stored, "nul", "The tables show U+FFFD where this commit has U+0000, which Postgres cannot hold.")


def _problem(stored: Stored, code: str, detail: str) -> Problem:
    address = address_of(stored.subject)
    return Problem(stored.sequence, address.tenant, address.thread, code, detail[:MAX_DETAIL])
