"""Counting what Postgres holds of an erasure. The projector deletes it, when it comes to the tombstones."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from psycopg import AsyncConnection, sql

from threadline.core.thread import Address
from threadline.erasure.survey import MEMORY
from threadline.errors import UnavailableError
from threadline.postgres.connections import connect, connection_string, rows_of
from threadline.store.subjects import JournalName, Subjects

POLL_SECONDS = 0.1

_COUNTS = {
    "commits": """
        select count(*) from commits
        where hashtext(subject) = any(array(select hashtext(unnest(%(subjects)s::text[]))))
            and subject = any(%(subjects)s) and not is_tombstone(data)
    """,
    "blobs": "select count(*) from blobs where thread_part(subject) = any(%(parts)s)",
}
_OF_THREADS = "select count(*) from {} where tenant = %(tenant)s and thread = any(%(threads)s)"
_SCOPES = """
select kind, owner, sequence, (select count(*) from memories where memories.scope = memory_scopes.scope)
from memory_scopes
where tenant = %s and (kind, owner) in (select unnest(%s::text[]), unnest(%s::text[]))
"""


class Tables:
    def __init__(self, url: str | None, subjects: Subjects, tenant: str) -> None:
        self._conninfo = url and connection_string(url, "erase")
        self._subjects = subjects
        self._tenant = tenant

    async def count(self, threads: Collection[str], journals: Collection[JournalName]) -> Counter[str]:
        """The rows of these threads, and the memories in these journals."""
        async with self._connected() as connection:
            counts = await self._count(connection, threads)
            counts["memories"] = sum(size for *_, size in await self._scopes(connection, journals))
        return +counts

    async def left(
        self, threads: Collection[str], stones: Mapping[JournalName, int], through: int, patience: float
    ) -> str | None:
        """Waits for the tables to pass the tombstones, and then says what they still hold."""
        deadline = asyncio.get_running_loop().time() + patience
        async with self._connected() as connection:
            while left := await self._left(connection, threads, stones, through):
                if asyncio.get_running_loop().time() > deadline:
                    return left
                await asyncio.sleep(POLL_SECONDS)
        return None

    async def _left(
        self, connection: AsyncConnection, threads: Collection[str], stones: Mapping[JournalName, int], through: int
    ) -> str | None:
        if (await rows_of(connection, "select sequence from progress where stream = 'log'"))[0][0] < through:
            return "The projector has not come to the tombstones. `threadline status` shows if it runs."
        if behind := await rows_of(connection, "select name from projections() where sequence < %s", [through]):
            return f"The projection {behind[0][0]!r} has not come to the tombstones. `threadline verify` may say why."
        for kind, owner, sequence, _ in await self._scopes(connection, stones):
            if sequence < stones[JournalName(self._tenant, f"{MEMORY}{kind}", owner)]:
                return "The memory service has not come to the tombstones. `threadline status` shows if it runs."
        if counts := +await self._count(connection, threads):
            return f"There are still rows in {', '.join(sorted(counts))}. Run `threadline rebuild`."
        return None

    async def _count(self, connection: AsyncConnection, threads: Collection[str]) -> Counter[str]:
        subjects = [self._subjects.log(Address(self._tenant, thread)) for thread in threads]
        parts = [subject.split(".", 2)[2] for subject in subjects]
        parameters = {"tenant": self._tenant, "threads": list(threads), "subjects": subjects, "parts": parts}
        queries: dict[str, Any] = dict(_COUNTS)
        for (table,) in await rows_of(connection, "select thread_tables(current_schema())"):
            queries[table] = sql.SQL(_OF_THREADS).format(sql.Identifier(table))
        return Counter(
            {table: (await rows_of(connection, query, parameters))[0][0] for table, query in queries.items()}
        )

    async def _scopes(self, connection: AsyncConnection, journals: Collection[JournalName]) -> list[tuple[Any, ...]]:
        scopes = [each for each in journals if each.kind.startswith(MEMORY)]
        kinds, owners = [each.kind.removeprefix(MEMORY) for each in scopes], [each.name for each in scopes]
        return await rows_of(connection, _SCOPES, [self._tenant, kinds, owners])

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[AsyncConnection]:
        if not self._conninfo:
            raise UnavailableError("There is no address for it. Set THREADLINE_DATABASE_URL.")
        try:
            async with await connect(self._conninfo, self._subjects.namespace) as connection:
                yield connection
        except psycopg.Error as error:
            raise UnavailableError(f"It did not answer ({str(error).splitlines()[0]}).") from None
