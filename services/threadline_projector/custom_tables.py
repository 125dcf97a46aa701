"""The schema of a user's projection, and the transaction in which its function runs and its position moves."""

import asyncio
import hashlib
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import psycopg
from psycopg import AsyncConnection, sql

from threadline.core.events import Forked
from threadline.core.thread import Address
from threadline.core.values import digest
from threadline.errors import SetupError, ThreadlineError
from threadline.postgres.connections import claim_schema, connect, rows_of
from threadline.projections import LoggedEvent, Projection
from threadline.store.subjects import address_of, journal_of
from threadline.store.tombstones import is_tombstone
from threadline_projector.batches import Item

EVENT_SECONDS = 30
"""The longest that the user's function may take over one event."""
TRANSACTION_SECONDS = 0.5
"""A transaction ends with the commit that takes it past this."""
MAX_SCHEMA_CHARACTERS = 63

_CREATE = """
create table _projection (
    namespace text not null,
    name text not null,
    tables text not null,
    sequence bigint not null default 0,
    mark bytea,
    updated_at timestamptz not null default now(),
    error text
)
"""
_OF_THREADS = """
select relname from pg_class
where relnamespace = (select oid from pg_namespace where nspname = current_schema()) and relkind in ('r', 'p')
    and (select count(*) from pg_attribute where attrelid = pg_class.oid and attname in ('tenant', 'thread')) = 2
"""


class ProjectionError(ThreadlineError):
    """The user's code failed. The text says where, and has nothing of the event's content. That is in the cause."""

    def __init__(self, text: str, item: Item) -> None:
        super().__init__(text)
        self.item = item


class Place(NamedTuple):
    sequence: int
    mark: bytes | None
    """Of the message at that sequence, to tell its log from another."""
    error: str | None


def mark_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def schema_of(namespace: str, name: str) -> str:
    if len(schema := f"{namespace}_{name}") > MAX_SCHEMA_CHARACTERS:
        raise SetupError(
            f"The schema {schema!r} is over {MAX_SCHEMA_CHARACTERS} characters. Shorten its projection's name."
        )
    return schema


async def exists(connection: AsyncConnection, namespace: str, name: str, schema: str) -> bool:
    """Whether the schema has that projection's tables. Raises `SetupError` if it is somebody else's."""
    query = "select relname from pg_class join pg_namespace n on n.oid = relnamespace where nspname = %s"
    if not (held := await rows_of(connection, query, [schema])):
        return False
    owner = sql.SQL("select namespace, name from {}").format(sql.Identifier(schema, "_projection"))
    if ("_projection",) not in held or await rows_of(connection, owner) != [(namespace, name)]:
        raise SetupError(f"The schema {schema!r} holds tables that the projection {name!r} did not make. Rename one.")
    return True


class CustomTables:
    def __init__(self, connection: AsyncConnection, projection: Projection) -> None:
        self._connection = connection
        self._projection = projection

    @classmethod
    async def open(cls, conninfo: str, namespace: str, schema: str, projection: Projection) -> Self:
        """Connect, and create the schema if it is missing."""
        connection = await connect(conninfo, schema, 2 * EVENT_SECONDS)
        try:
            async with connection.transaction():
                await claim_schema(connection, schema)
                if not await exists(connection, namespace, projection.name, schema):
                    await _create(connection, namespace, projection)
        except BaseException:
            await connection.close()
            raise
        return cls(connection, projection)

    async def close(self) -> None:
        await self._connection.close()

    async def place(self) -> Place:
        ((tables, *place),) = await rows_of(self._connection, "select tables, sequence, mark, error from _projection")
        if tables != _fingerprint(self._projection):
            name = self._projection.name
            raise SetupError(f"The SQL of its tables has changed. Run `threadline rebuild --only {name}`.")
        return Place(*place)

    async def set_error(self, error: str | None) -> None:
        """Unless another replica is at work, and knows better."""
        statement = """
            update _projection set error = %s where ctid = (select ctid from _projection for update skip locked)
        """
        await self._connection.execute(statement, [error])

    async def write(self, after: int, batch: Sequence[Item]) -> int:
        """Gives how many of the batch are now in the tables: none if another replica has the position, or moved it."""
        connection, deadline, done = self._connection, time.monotonic() + TRANSACTION_SECONDS, 0
        async with connection.transaction():
            if not await rows_of(
                connection, "select 1 from _projection where sequence = %s for update skip locked", [after]
            ):
                return 0
            for item in batch:
                await self._apply(item)
                done += 1
                if time.monotonic() > deadline:
                    break
            last = batch[done - 1].stored
            moved = "update _projection set sequence = %s, mark = %s, updated_at = now(), error = null"
            await connection.execute(moved, [last.sequence, mark_of(last.data)])
        return done

    async def _apply(self, item: Item) -> None:
        stored, where = item.stored, "the erasure of"
        try:
            if item.logged:
                address, commit = item.logged
                copied = max((n for n, event in enumerate(commit.events) if isinstance(event, Forked)), default=0)
                for n, data in enumerate(commit.events):
                    id = commit.first + n
                    where = f"event {id} of"
                    event = LoggedEvent(address.tenant, address.thread, commit.agent, id, commit.at, data, n < copied)
                    async with asyncio.timeout(EVENT_SECONDS):
                        await self._projection.apply(event, self._connection)
                    self._check_transaction()
            elif is_tombstone(stored.data) and not journal_of(stored.subject):
                async with asyncio.timeout(EVENT_SECONDS):
                    await self._erase(address_of(stored.subject))
        except (Exception, SystemExit) as error:
            address = address_of(stored.subject)
            text = f"{_describe(error)}, at {where} the thread {address.thread!r} of tenant {address.tenant!r}."
            raise ProjectionError(text, item) from error

    async def _erase(self, address: Address) -> None:
        if self._projection.erase is not None:
            await self._projection.erase(address, self._connection)
            self._check_transaction()
        # In one statement, since foreign keys between the tables are then checked only at its end.
        one = sql.SQL("{} as (delete from {} where tenant = %(tenant)s and thread = %(thread)s)")
        deletions = [
            one.format(sql.Identifier(f"_erased_{n}"), sql.Identifier(table.replace("%", "%%")))
            for n, (table,) in enumerate(await rows_of(self._connection, _OF_THREADS))
        ]
        if deletions:
            statement = sql.SQL("with {} select").format(sql.SQL(", ").join(deletions))
            await self._connection.execute(statement, {"tenant": address.tenant, "thread": address.thread})

    def _check_transaction(self) -> None:
        if self._connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.INTRANS:
            raise psycopg.errors.InvalidTransactionState(
                "The function ended its transaction, or caught an error of SQL outside `async with db.transaction()`."
            )


async def _create(connection: AsyncConnection, namespace: str, projection: Projection) -> None:
    await connection.execute(_CREATE)
    named = [namespace, projection.name, _fingerprint(projection)]
    await connection.execute("insert into _projection (namespace, name, tables) values (%s, %s, %s)", named)
    try:
        await connection.execute(projection.tables.encode())
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
        raise SetupError(f"Postgres refused the SQL of its tables: {error.diag.message_primary}.") from None


def _fingerprint(projection: Projection) -> str:
    return digest(projection.tables.split())


def _describe(error: BaseException) -> str:
    ours = (Path(__file__), Path(asyncio.__file__).parent)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "site-packages" not in frame.filename and not any(map(Path(frame.filename).is_relative_to, ours))
    ]
    line = f" in {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{line}"
