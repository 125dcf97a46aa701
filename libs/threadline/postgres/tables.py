"""Reading the projector's tables, over a few connections that are opened when they are needed."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

import psycopg
import structlog
from msgspec import structs
from psycopg import AsyncConnection, sql

from threadline.core.runs import Waiting
from threadline.core.steps import Origin
from threadline.core.values import MAX_VALUE_BYTES
from threadline.errors import UnavailableError
from threadline.store import Store
from threadline.tasks import Tasks

log = structlog.get_logger()

QUERY_SECONDS = 2.0
CATCH_UP_SECONDS = 3.0
POLL_SECONDS = 0.025
MAX_CONNECTIONS = 8

_PROGRESS = sql.SQL("select sequence, halted from {schema}.progress where stream = 'log'")
_WAITING = sql.SQL("""
select id, kind, thread, run, text, tool, arguments, extract(epoch from since)::float8, schema,
    extract(epoch from expires)::float8, origin, found
from (
    select *,
        count(*) over () as found,
        sum(octet_length(text) + coalesce(octet_length(arguments::text), 0) + coalesce(octet_length(schema::text), 0))
            over (order by since, id rows unbounded preceding exclude current row) as bytes_before
    from (
        select * from {schema}.waiting w
        where tenant = %(tenant)s and (since, id) > (to_timestamp(%(since)s), %(id)s)
            -- What a child waits for is listed once, at the root of its tree.
            and not exists (
                select from {schema}.run_records r
                where (r.thread, r.tenant, r.run) = (w.thread, w.tenant, w.run) and r.parent_thread is not null
            )
        order by since, id limit %(limit)s + 1
    ) as page
) as measured
where coalesce(bytes_before, 0) <= %(bytes)s
order by since, id limit %(limit)s
""")


class Progress(NamedTuple):
    sequence: int = 0
    halted: str | None = None


async def end_of_log(store: Store) -> int:
    last = await store.bus.last(store.subjects.LOG, store.subjects.every_log)
    return last.sequence if last else 0


class Tables:
    """Every read raises `UnavailableError` unless Postgres answers within `QUERY_SECONDS`."""

    def __init__(self, url: str | None, schema: str, reader: str) -> None:
        self._reader = reader
        self._url = url
        self._schema = sql.Identifier(schema)
        self._idle: list[AsyncConnection] = []
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self._tasks = Tasks()
        self._is_failing = False

    async def aclose(self) -> None:
        await self._tasks.cancel()
        while self._idle:
            await self._idle.pop().close()

    async def progress(self) -> Progress:
        """How far into the log the tables reach."""
        rows = await self.read(_PROGRESS, {})
        return Progress(*rows[0]) if rows else Progress()

    async def catch_up(self, store: Store) -> None:
        """Wait until the tables hold all that is in the log now."""
        end = await end_of_log(store)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + CATCH_UP_SECONDS
        while True:
            progress = await self.progress()
            if progress.halted:
                raise UnavailableError(f"The projector has halted. {progress.halted}")
            if progress.sequence >= end:
                return
            if loop.time() > deadline:
                raise UnavailableError(
                    f"The projector is {end - progress.sequence} commits behind, so the list would be out of date. "
                    "Check that it is running, and try again."
                )
            await asyncio.sleep(POLL_SECONDS)

    async def waiting(self, tenant: str, after: tuple[float, str], limit: int) -> tuple[list[Waiting], bool]:
        """The oldest items after a (`since`, `id`), and whether more follow."""
        since, id = after
        rows = await self.read(
            _WAITING, {"tenant": tenant, "since": since, "id": id, "limit": limit, "bytes": MAX_VALUE_BYTES}
        )
        items = [structs.replace(Waiting(*row[:-2]), origin=row[-2] and Origin(**row[-2])) for row in rows]
        return items, bool(rows) and rows[0][-1] > len(rows)

    async def read(self, query: sql.SQL | sql.Composed, parameters: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        """The rows of any query, in which `{schema}` stands for the tables' schema. It must filter by tenant itself."""
        if self._url is None:
            raise UnavailableError(f"This {self._reader} has no database. Set THREADLINE_DATABASE_URL, and restart it.")
        # In a task of its own, since psycopg takes many seconds to give up a query on a server that has frozen.
        reading = self._tasks.spawn(self._execute(self._url, self._in_schema(query), parameters))
        try:
            await asyncio.wait([reading], timeout=QUERY_SECONDS)
        finally:
            was_cut_short = reading.cancel()
        if was_cut_short or (rows := reading.result()) is None:
            raise UnavailableError("Postgres does not answer. Runs go on without it; try this again when it is back.")
        return rows

    def _in_schema(self, query: sql.Composable) -> sql.Composed:
        if isinstance(query, sql.Composed):
            return sql.Composed([self._in_schema(part) for part in query])
        return query.format(schema=self._schema) if isinstance(query, sql.SQL) else sql.Composed([query])

    async def _execute(
        self, url: str, query: sql.Composed, parameters: Mapping[str, Any]
    ) -> list[tuple[Any, ...]] | None:
        async with self._turns:
            # Only using a connection shows that Postgres has restarted since, so a kept one gets a second try.
            for kept in [self._idle.pop(), None] if self._idle else [None]:
                try:
                    connection = kept or await AsyncConnection.connect(
                        url, autocommit=True, application_name=f"threadline-{self._reader}", client_encoding="UTF8"
                    )
                    rows = await self._fetch(connection, query, parameters)
                except (psycopg.Error, UnicodeError) as error:
                    if not self._is_failing:
                        # Only the type, since libpq's complaint about a malformed URL quotes it.
                        log.warning("cannot read the database in THREADLINE_DATABASE_URL", error=type(error).__name__)
                    self._is_failing = True
                    continue
                self._is_failing = False
                return rows
        return None

    async def _fetch(
        self, connection: AsyncConnection, query: sql.Composed, parameters: Mapping[str, Any]
    ) -> list[tuple[Any, ...]]:
        """Keeps the connection for the next reader, unless the query failed or was given up."""
        try:
            rows = await (await connection.execute(query, parameters)).fetchall()
        except psycopg.errors.UndefinedTable:
            rows = []  # The projector has yet to create it.
        except BaseException:
            await connection.close()
            raise
        self._idle.append(connection)
        return rows
