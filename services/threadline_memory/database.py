"""The service's connections to Postgres. Every statement stands alone, so none holds a lock between two."""

import logging
from collections.abc import Mapping
from typing import Any, LiteralString

import psycopg
from psycopg import AsyncConnection, sql
from psycopg_pool import AsyncConnectionPool

from threadline.errors import UnavailableError
from threadline.postgres.connections import connection_string

CONNECTIONS = 8
CONNECT_SECONDS = 3.0
STATEMENT_SECONDS = 60

# Scopes differ in size a million to one and the planner's figures lag behind, so it is kept to the indexes.
_SESSION = sql.SQL(
    "set search_path = {}; set statement_timeout = {}; set jit = off; set enable_seqscan = off; "
    "set max_parallel_workers_per_gather = 0"
)
_NOT_THERE = (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedFunction, psycopg.errors.UndefinedObject)


class MissingTableError(UnavailableError):
    pass


class Database:
    def __init__(self, url: str, schema: str) -> None:
        logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # It would report each try during an outage.
        self._schema = schema
        self._pool = AsyncConnectionPool(
            connection_string(url, "memory"),
            kwargs={"autocommit": True, "prepare_threshold": None},
            configure=self._configure,
            min_size=1,
            max_size=CONNECTIONS,
            timeout=CONNECT_SECONDS,
            reconnect_timeout=1,  # Its pauses would grow with the outage. The next request tries again at once.
            open=False,
        )

    async def open(self) -> None:
        """Does not wait for Postgres."""
        await self._pool.open()

    async def close(self) -> None:
        await self._pool.close(timeout=1)

    async def rows(
        self, statement: LiteralString | sql.Composed, parameters: Mapping[str, Any] | None = None
    ) -> list[tuple[Any, ...]]:
        """Raises `UnavailableError` for whatever may pass."""
        try:
            async with self._pool.connection() as connection:
                cursor = await connection.execute(statement, parameters)
                return await cursor.fetchall() if cursor.description is not None else []
        except _NOT_THERE:
            raise MissingTableError(
                "Memory's tables are not in Postgres yet. Check that the projector, which creates them, is running."
            ) from None
        except psycopg.OperationalError as error:
            raise UnavailableError(
                f"Postgres does not answer ({type(error).__name__}), and memory needs it. Try again when it is back."
            ) from None

    async def _configure(self, connection: AsyncConnection) -> None:
        await connection.execute(_SESSION.format(sql.Identifier(self._schema), f"{STATEMENT_SECONDS}s"))
