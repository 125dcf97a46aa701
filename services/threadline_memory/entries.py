"""Reading memories whole. One that has expired is never read, whether or not its row has been cleared yet."""

from collections.abc import Sequence
from typing import Any, LiteralString

import msgspec
from psycopg import sql

from threadline.bus import Bus
from threadline.core.values import encode
from threadline.memory.requests import MemoryEntry, Query, Scope
from threadline.postgres.connections import without_nul
from threadline_memory.database import Database
from threadline_memory.scopes import id_of

_SELECT = sql.SQL("""
select key, value::text, extract(epoch from updated_at)::float8, extract(epoch from expires_at)::float8
from memories
where scope = %(scope)s and (expires_at is null or expires_at > to_timestamp(%(now)s)) {}
limit %(limit)s
""")
_MATCHING = """
and key > %(after)s and starts_with(key, %(prefix)s) and (%(pattern)s::jsonb = 'null' or document @> %(pattern)s::jsonb)
order by key
"""


class Entries:
    def __init__(self, bus: Bus, database: Database) -> None:
        self._bus = bus
        self._database = database

    async def by_key(self, scope: Scope, key: str) -> list[MemoryEntry]:
        return await self._select(scope, "and key = %(key)s", 1, key=key)

    async def by_ids(self, scope: Scope, ids: Sequence[int], limit: int) -> list[MemoryEntry]:
        """In the order given."""
        rest = "and id = any(%(ids)s::bigint[]) order by array_position(%(ids)s::bigint[], id)"
        return await self._select(scope, rest, limit, ids=list(ids)) if ids else []

    async def newest(self, scope: Scope, limit: int) -> list[MemoryEntry]:
        return await self._select(scope, "order by id desc", limit)

    async def page(self, scope: Scope, query: Query) -> tuple[list[MemoryEntry], str | None]:
        """The memories, and where the next page begins if there is one."""
        pattern = without_nul(encode(query.pattern)).decode()
        found = await self._select(
            scope, _MATCHING, query.limit + 1, after=query.after or "", prefix=query.prefix, pattern=pattern
        )
        return found[: query.limit], found[query.limit - 1].key if len(found) > query.limit else None

    async def _select(self, scope: Scope, rest: LiteralString, limit: int, **parameters: Any) -> list[MemoryEntry]:
        parameters |= {"scope": id_of(scope), "now": self._bus.now(), "limit": limit}
        rows = await self._database.rows(_SELECT.format(sql.SQL(rest)), parameters)
        return [MemoryEntry(key, msgspec.json.decode(value), *times) for key, value, *times in rows]
