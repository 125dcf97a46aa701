"""The schema in which a rebuild fills new tables. Only one rebuild has it at a time."""

import asyncio
from contextlib import suppress

import psycopg
from psycopg import AsyncConnection, sql

from threadline.core.values import digest
from threadline.postgres.connections import connect, rows_of, schema_exists

SWEEP_SECONDS = 5.0
SECOND_TRY_SECONDS = 0.5

_LOCK = "select pg_try_advisory_lock(hashtextextended(%s, 0))"


def staging_schema(namespace: str) -> str:
    return f"rebuilding {digest(namespace)[:16]}"


async def sweep_leftovers(conninfo: str, namespace: str) -> None:
    """A rebuild that was killed leaves a schema which no erasure would reach. Runs until it is cancelled."""
    staging = staging_schema(namespace)
    while True:
        with suppress(psycopg.Error):
            async with await connect(conninfo, namespace) as connection:
                while not await schema_exists(connection, staging):
                    await asyncio.sleep(SWEEP_SECONDS)
                if (await rows_of(connection, _LOCK, [staging]))[0][0]:
                    await drop(connection, staging)
        await asyncio.sleep(SWEEP_SECONDS)


async def take_turn(connection: AsyncConnection, namespace: str) -> bool:
    """The lock lasts as long as the connection. The second try is for a sweep, or a rebuild that has just died."""
    for pause in (0, SECOND_TRY_SECONDS):
        await asyncio.sleep(pause)
        if (await rows_of(connection, _LOCK, [staging_schema(namespace)]))[0][0]:
            return True
    return False


async def drop(connection: AsyncConnection, schema: str) -> None:
    await connection.execute(sql.SQL("drop schema if exists {} cascade").format(sql.Identifier(schema)))
