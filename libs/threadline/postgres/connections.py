"""Connecting to Postgres, and what every service that writes to it must know."""

from typing import Any

import psycopg
from psycopg import AsyncConnection, sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from threadline.errors import SetupError

FROZEN_SECONDS = 10
"""How long a process that freezes in the middle of a transaction keeps the others out."""

# With these, a server that vanishes without a word is noticed within about 30 s. The URL can set others.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


def connection_string(url: str, service: str) -> str:
    """Checks the URL here, since libpq's complaints about a malformed one quote it, password and all."""
    try:
        given = conninfo_to_dict(url)
        ports = str(given.get("port", "")).replace(",", "")
        if "@" not in str(given.get("host", "")) and (not ports or ports.isdecimal()):
            settings = {"application_name": f"threadline-{service}", **_DEFAULTS, **given, "client_encoding": "UTF8"}
            return make_conninfo("", **settings)
    except (psycopg.Error, UnicodeError):
        pass
    raise SetupError(
        "THREADLINE_DATABASE_URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any punctuation in the password percent-encoded."
    )


async def connect(conninfo: str, schema: str, frozen_seconds: int = FROZEN_SECONDS) -> AsyncConnection:
    """With `frozen_seconds=0`, a transaction may stand idle for any time."""
    connection = await AsyncConnection.connect(conninfo, autocommit=True)
    try:
        session = sql.SQL("set search_path = {}; set idle_in_transaction_session_timeout = {}; set jit = off")
        await connection.execute(session.format(sql.Identifier(schema), f"{frozen_seconds}s"))
    except BaseException:
        await connection.close()
        raise
    return connection


async def rows_of(connection: AsyncConnection, query: Any, parameters: Any = None) -> list[tuple[Any, ...]]:
    return await (await connection.execute(query, parameters)).fetchall()


async def schema_exists(connection: AsyncConnection, schema: str) -> bool:
    return bool(await rows_of(connection, "select 1 from pg_namespace where nspname = %s::name", [schema]))


async def claim_schema(connection: AsyncConnection, schema: str) -> None:
    """Create it if it is missing, and keep out whoever else claims it until this transaction ends."""
    await connection.execute("select pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"threadline {schema}"])
    # Asking first lets a role that may not create schemas use one that was made for it.
    if not await schema_exists(connection, schema):
        await connection.execute(sql.SQL("create schema {}").format(sql.Identifier(schema)))


def without_nul(json: bytes) -> bytes:
    """Postgres text cannot hold U+0000, so it becomes U+FFFD. An escaped backslash before `u0000` is left alone."""
    if rb"\u0000" not in json:
        return json
    return rb"\\".join(part.replace(rb"\u0000", "\ufffd".encode()) for part in json.split(rb"\\"))
