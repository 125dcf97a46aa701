import asyncio

import psycopg
import pytest

from threadline.postgres.connections import connect
from threadline_projector import schema


async def test_an_older_schema_is_upgraded_once_and_wholly_or_not_at_all(tables, namespace, monkeypatch, tmp_path):
    async def migrate():
        async with await connect(tables.url, namespace) as connection:
            await schema.migrate(connection, namespace)

    await migrate()
    assert tables.column("select version from migrations order by 1") == list(range(1, schema.VERSION + 1))
    made = "select relname from pg_class where relnamespace = current_schema()::regnamespace and relkind = 'r'"
    assert sorted(tables.column("select unnest(tables) from migrations")) == sorted(tables.column(made))
    tables.rows("create table mine (kept int)")

    file, version = tmp_path / "next.sql", schema.VERSION + 1
    monkeypatch.setitem(schema.MIGRATIONS, version, file)
    monkeypatch.setattr(schema, "VERSION", version)
    file.write_text("create table notes (text text); alter table nowhere add note text")
    with pytest.raises(psycopg.errors.UndefinedTable):
        await migrate()
    file.write_text("create table notes (text text); alter table threads add note text")
    await asyncio.gather(migrate(), migrate())
    assert tables.column(f"select tables from migrations where version = {version}") == [["notes"]]
    assert tables.rows("select note from threads") == []
