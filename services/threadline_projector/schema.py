"""Creating and upgrading the tables, from the numbered files in migrations/."""

from importlib.resources import files

from psycopg import AsyncConnection, sql

from threadline.errors import SetupError

MIGRATIONS = {
    int(file.name.partition("_")[0]): file
    for file in files("threadline_projector").joinpath("migrations").iterdir()
    if file.name.endswith(".sql")
}
VERSION = max(MIGRATIONS)

_LEDGER = """
create table if not exists migrations (version integer primary key, applied_at timestamptz not null default now())
"""


async def migrate(connection: AsyncConnection, schema: str) -> None:
    """Bring `schema`, which is the connection's search path, up to `VERSION`. Safe in many replicas at once."""
    async with connection.transaction():
        await connection.execute("select pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"threadline {schema}"])
        # Asking first lets a role that may not create schemas use one that was made for it.
        found = await connection.execute("select from pg_namespace where nspname = %s::name", [schema])
        if not found.rowcount:
            await connection.execute(sql.SQL("create schema {}").format(sql.Identifier(schema)))
        version = await _version(connection)
        check_version(version, schema)
        for number in sorted(number for number in MIGRATIONS if number > version):
            await connection.execute(MIGRATIONS[number].read_bytes())
            await connection.execute("insert into migrations (version) values (%s)", [number])


def check_version(version: int, schema: str) -> None:
    if version > VERSION:
        raise SetupError(
            f"The Postgres schema {schema!r} is at version {version}, and this projector knows up to {VERSION}. "
            "Upgrade Threadline."
        )


async def _version(connection: AsyncConnection) -> int:
    await connection.execute(_LEDGER)
    cursor = await connection.execute("select version from migrations")
    return max((version for (version,) in await cursor.fetchall()), default=0)
