"""Creating and upgrading the tables, from the numbered files in migrations/."""

from importlib.resources import files

from psycopg import AsyncConnection

from threadline.errors import SetupError
from threadline.postgres.connections import claim_schema, rows_of

MIGRATIONS = {
    int(file.name.partition("_")[0]): file
    for file in files("threadline_projector").joinpath("migrations").iterdir()
    if file.name.endswith(".sql")
}
VERSION = max(MIGRATIONS)

_LEDGER = """
create table if not exists migrations (
    version integer primary key, applied_at timestamptz not null default now(), tables text[] not null default '{}'
)
"""
# Users may keep tables of their own in the schema, and a restore must empty only those that a migration made.
_RECORD = """
insert into migrations (version, tables)
select %s, array(
    select relname::text from pg_class
    where relnamespace = (select oid from pg_namespace where nspname = current_schema()) and relkind = 'r'
        and xmin = pg_current_xact_id()::xid
    except select unnest(tables) from migrations
    order by 1
)
"""


async def migrate(connection: AsyncConnection, schema: str) -> None:
    """Bring `schema`, which is the connection's search path, up to `VERSION`. Safe in many replicas at once."""
    async with connection.transaction():
        await claim_schema(connection, schema)
        await connection.execute(_LEDGER)
        ((version,),) = await rows_of(connection, "select coalesce(max(version), 0) from migrations")
        check_version(version, schema)
        for number in sorted(number for number in MIGRATIONS if number > version):
            await connection.execute(MIGRATIONS[number].read_bytes())
            await connection.execute(_RECORD, [number])


def check_version(version: int, schema: str) -> None:
    if version > VERSION:
        raise SetupError(
            f"The Postgres schema {schema!r} is at version {version}, and this projector knows up to {VERSION}. "
            "Upgrade Threadline."
        )
