"""What a tombstone in a scope's journal means for its rows."""

from threadline.core.thread import Address
from threadline.erasure.journals import bury_memories, covered
from threadline.memory.events import MemoryEvent
from threadline.store import Store
from threadline.store.journals import Journal
from threadline.store.subjects import journal_of
from threadline.store.tombstones import Tombstone, tombstone_in
from threadline_memory.database import Database

_COVERED = """
select key from memories
where scope = %(scope)s and exists (
    select from unnest(%(firsts)s::bigint[], %(lasts)s::bigint[]) as stretch (first, last)
    where id between first and last
)
"""
_FORGET_WRITES = """
delete from memory_writes where scope = %(scope)s and sequence < %(before)s and id <> all(%(kept)s::text[]) returning 1
"""


async def covered_keys(database: Database, scope: str, stone: Tombstone) -> list[str]:
    """Those whose value came from an erased event. A memory's id is that of its event."""
    firsts, lasts = zip(*stone.only or [(1, stone.events)], strict=True)
    rows = await database.rows(_COVERED, {"scope": scope, "firsts": list(firsts), "lasts": list(lasts)})
    return [key for (key,) in rows]


async def forget_writes(database: Database, scope: str, journal: Journal[MemoryEvent], before: int) -> None:
    """The ids of erased writes may be used again."""
    commits, _ = await journal.surviving()
    await database.rows(_FORGET_WRITES, {"scope": scope, "before": before, "kept": [each.id for each in commits]})


async def take_back_if_erased(store: Store, journal: Journal[MemoryEvent], thread: str) -> bool:
    """After a write from `thread`. If its tombstone came first, whoever erased it may already have looked here."""
    name = journal_of(journal.subject)
    assert name is not None
    last = await store.bus.last(store.subjects.LOG, store.subjects.log(Address(name.tenant, thread)))
    if last is None or (stone := tombstone_in(last.data)) is None:
        return False
    await bury_memories(store, name, stone.cause, {thread})
    for sequence in await covered(store, name):
        await store.bus.delete(store.subjects.LOG, sequence)
    return True
