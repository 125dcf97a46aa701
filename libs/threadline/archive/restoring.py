"""Recreating a lost log from Postgres: an export from the tables `commits` and `blobs`, and an import of it.

The commits get new sequences, so the tables are then emptied, and the projector fills them again from the new log.
"""

import tempfile
from collections.abc import AsyncIterator, Container
from functools import partial
from itertools import count, groupby
from typing import IO

import psycopg
from psycopg import AsyncConnection, sql

from threadline.archive.exporting import framed, lines_of
from threadline.archive.files import Location, replacing
from threadline.archive.importing import Import, refusal
from threadline.archive.lines import Content, owner_of
from threadline.archive.reading import content
from threadline.archive.receipts import Imported
from threadline.bus import Stored
from threadline.core.events import Blob
from threadline.core.thread import Address
from threadline.errors import DamagedError, NotFoundError, UnavailableError
from threadline.postgres.connections import connect, connection_string, rows_of
from threadline.store import Store
from threadline.store.blobs import describe

SOURCE = "Postgres"
ROWS_AT_ONCE = 64
MAX_TRIES = 5

_TABLES = """
select relname from pg_class
where relnamespace = (select oid from pg_namespace where nspname = current_schema()) and relkind = 'r'
    and (relname ~ '^memory_vectors_[0-9a-f]{12}$' or relname in (select unnest(tables) from migrations))
    and relname not in ('migrations', 'progress')
"""


async def restore(store: Store, database_url: str, *, set_aside: Location | None = None) -> Imported:
    """Safe to repeat, and changes nothing if the log is whole. What cannot come back is written to `set_aside`."""
    await store.declare()
    schema = store.subjects.namespace
    try:
        async with await connect(connection_string(database_url, "restore"), schema, frozen_seconds=0) as tables:
            with tempfile.TemporaryFile() as file:
                return await _restore(store, tables, file, set_aside)
    except psycopg.errors.UndefinedTable:
        raise NotFoundError(f"Postgres has no tables in the schema {schema!r} to restore from.") from None
    except psycopg.Error as error:
        raise UnavailableError(f"Postgres failed: {' '.join(str(error).split())} Run the restore again.") from None


async def _restore(store: Store, tables: AsyncConnection, file: IO[bytes], set_aside: Location | None) -> Imported:
    async with tables.transaction():
        await tables.execute("set transaction isolation level repeatable read, read only")
        is_same_log = await _is_same_log(store, tables)
        async for line in framed(_content(store, tables)):
            file.write(line)
    file.seek(0)
    importing = Import(store, file, SOURCE, "restore")
    await importing.check()
    if importing.conflicts:
        if set_aside is None:
            advice = "To restore the rest, and keep these in a file, pass --set-aside FILE."
            raise refusal([reason for _, reason in sorted(importing.conflicts.items())], advice)
        file.seek(0)
        with replacing(set_aside) as aside:
            async for line in framed(_only(file, importing.conflicts)):
                aside.write(line)
    receipt = await importing.write()
    if receipt.threads or receipt.journals or not is_same_log:
        await _empty(tables)
    return receipt


async def _is_same_log(store: Store, tables: AsyncConnection) -> bool:
    cursor = await tables.execute("select sequence, data from commits order by sequence desc limit 1")
    if (last := await cursor.fetchone()) is None:
        return True
    found = await store.bus.next(store.subjects.LOG, store.subjects.every_log, last[0] - 1)
    return found is not None and (found.sequence, found.data) == last


async def _content(store: Store, tables: AsyncConnection) -> AsyncIterator[Content]:
    read_blob = partial(_blob, store, tables)
    messages: list[Stored] = []
    async with tables.cursor("commits", binary=True) as rows:
        rows.itersize = ROWS_AT_ONCE
        await rows.execute('select subject, sequence, data from commits order by subject collate "C", sequence')
        async for subject, sequence, data in rows:
            if messages and messages[0].subject != subject:
                for line in await lines_of(messages, read_blob):
                    yield line
                messages = []
            messages.append(Stored(subject, sequence, data))
    for line in await lines_of(messages, read_blob):
        yield line


async def _blob(store: Store, tables: AsyncConnection, address: Address, blob: Blob) -> bytes:
    pieces = []
    for index in count():
        subject = f"{store.subjects.blob(address, blob.digest)}.{index}"
        cursor = await tables.execute("select data from blobs where subject = %s", [subject], binary=True)
        if (row := await cursor.fetchone()) is None:
            break
        pieces.append(row[0])
    if describe(data := b"".join(pieces)[: blob.size]) != blob:
        raise DamagedError(f"The blob {blob.digest[:64]} of thread {address.thread!r} is missing or incomplete.")
    return data


async def _only(file: IO[bytes], starts: Container[int]) -> AsyncIterator[Content]:
    for _, group in groupby(content(file, SOURCE), lambda numbered: owner_of(numbered[1])):
        numbered = list(group)
        for _, line in numbered if numbered[0][0] in starts else ():
            yield line


async def _empty(tables: AsyncConnection) -> None:
    """The projector and readers lock the same tables in other orders, so Postgres may call a try off."""
    for tries_left in reversed(range(MAX_TRIES)):
        try:
            async with tables.transaction():
                names = [sql.Identifier(name) for (name,) in await rows_of(tables, _TABLES)]
                await tables.execute(sql.SQL("truncate {}").format(sql.SQL(", ").join(names)))
                # Last, since a batch has locked its tables before it waits for this row.
                await tables.execute("update progress set sequence = 0, halted = null, updated_at = now()")
            return
        except psycopg.errors.DeadlockDetected:
            if not tries_left:
                raise
