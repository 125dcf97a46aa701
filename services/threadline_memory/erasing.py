"""What a tombstone in a scope's journal means for its rows."""

from threadline.core.tombstones import Tombstone
from threadline.memory.events import MemoryEvent
from threadline.store.journals import Journal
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
