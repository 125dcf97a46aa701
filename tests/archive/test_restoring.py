"""A lost log comes back from Postgres."""

import json
import shutil
import socket

import nats
import psycopg
import pytest

import threadline_projector.service
from tests.archive.moving import at_rest, messages
from tests.archive.test_unfinished import echo
from tests.cli.command import threadline
from tests.projector.conftest import Tables
from tests.stack.dev_process import PATIENCE, Dev
from threadline import Schedule, connect
from threadline.archive import read_recordings
from threadline.archive.restoring import restore
from threadline.errors import ConflictError, ErasedError, NotFoundError, UnavailableError
from threadline_cli.stack.waiting import wait_until

APP = """
from threadline import App, Schedule, workflow


@workflow(schedules={"yearly": Schedule("@yearly", "x")})
async def measure(ctx, text: str) -> int:
    return len(text)


@workflow
async def nap(ctx, text: str) -> str:
    await ctx.approve("Sleep?")
    await ctx.sleep(1)
    return text


@workflow
async def boss(ctx, text: str) -> str:
    return await ctx.call(nap, text)


app = App(measure, boss, nap)
"""


def query(dev, text):
    with psycopg.connect(dev.stack["database_url"], options="-c search_path=threadline") as connection:
        return connection.execute(text).fetchall()


def test_a_stack_whose_nats_folder_was_deleted_is_restored(tmp_path):
    def command(*arguments, code=0, **options):
        done = threadline(tmp_path, *arguments, **options)
        assert done.returncode == code, done.stderr
        return done.stdout

    (tmp_path / "app.py").write_text(APP)
    statuses = "select thread, status from runs where thread in ('big', 'tree', 'gone', 'since') order by 1"
    with Dev(tmp_path) as dev:
        dev.wait_ready()
        with connect(dev.stack["nats_url"]) as client:
            client.run("measure", "x" * 600_000, thread="big")
            client.run("measure", "a marker", thread="gone")
            client.memory(user="ann").remember("likes", "tea")
            client.set_schedule("mine", "measure", Schedule("@yearly", "x"))
            [approval] = client.run("boss", "rested", thread="tree", id="r").waiting
            assert not client.erase("gone", database_url=dev.stack["database_url"]).remaining
            events = list(client.events("big"))
        command("export", "big", "-o", "big.jsonl")
    shutil.rmtree(tmp_path / ".threadline" / "nats")

    with Dev(tmp_path) as dev:
        dev.wait_ready()
        with connect(dev.stack["nats_url"]) as client:
            client.run("measure", "new", thread="since")
            said = command("restore")
            assert "threadline resume tree r" in said and "threadline schedules resume mine" in said
            assert list(client.events("big")) == events
            assert client.memory(user="ann").recall("likes").value == "tea"
            assert [(each.name, each.paused) for each in client.schedules()] == [
                ("measure:yearly", False),
                ("mine", True),
            ]
            with pytest.raises(ErasedError):
                client.run("measure", "again", thread="gone")
            assert client.run("measure", "more", thread="big").output == 4
            client.answer("tree", approval.id, approve=True, wait=0)
        assert command("resume", "tree", "r") == "rested\n"

        expected = [("big", "completed"), ("big", "completed"), ("since", "completed"), ("tree", "completed")]
        wait_until(lambda: query(dev, statuses) == expected, PATIENCE)
        assert query(dev, statuses) == expected
        assert query(dev, "select count(*) from commits where position('a marker'::bytea in data) > 0") == [(0,)]
        command("verify")
        assert json.loads(command("restore", "--json"))["threads"] == 0
        assert "Here already: 1." in command("import", "-", input=(tmp_path / "big.jsonl").read_text())
        assert command("export", "nobody", code=1) == command("export", code=2) == ""


async def lose_the_log(system, nats_url):
    await system.close()
    connection = await nats.connect(nats_url)
    for stream in system.store.subjects.streams:
        await connection.jetstream().delete_stream(stream.name)
    await connection.close()
    await system.start(echo, services=["agent"])


async def test_a_thread_that_was_begun_again_is_never_given_up_silently(system, nats_url, database_url, tmp_path):
    await system.start(echo, services=["agent"])
    with pytest.raises(NotFoundError, match="no tables"):
        await restore(system.store, database_url)
    async with threadline_projector.service.serve(system.store, database_url):
        for thread in ("t", "u", "secret"):
            await system.client.run("echo", f"old {thread}", thread=thread)
        await at_rest(system)
        await (tables := Tables(database_url, system.store)).caught_up()
    whole = await messages(system.store), tables.rows("select * from progress order by stream")
    assert (await restore(system.store, database_url)).unchanged == 3
    assert (await messages(system.store), tables.rows("select * from progress order by stream")) == whole

    await lose_the_log(system, nats_url)
    for thread in ("t", "secret"):
        await system.client.run("echo", f"new {thread}", thread=thread)
    await system.client.erase("secret", wait=0)
    with pytest.raises(ConflictError, match=r"'t' of tenant 'default' is here already(.|\n)*--set-aside"):
        await restore(system.store, database_url)
    assert len(tables.rows("select * from runs")) == 3

    tables.rows("create table mine as select 17 as kept")
    receipt = await restore(system.store, database_url, set_aside=tmp_path / "aside.jsonl")
    names = "select relname from pg_class where relnamespace = current_schema()::regnamespace and relkind = 'r'"
    filled = {name for name in tables.column(names) if tables.rows(f"select 1 from {name} limit 1")}
    assert filled == {"mine", "migrations", "progress"}
    assert (receipt.threads, len(receipt.left_out)) == (1, 2)
    assert [each.entry(1).event.input for each in read_recordings(tmp_path / "aside.jsonl")] == ["old t"]
    async with threadline_projector.service.serve(system.store, database_url):
        await tables.become("select output from runs order by thread", ["new t", "old u"])


async def test_postgres_is_down(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="Postgres failed"):
            await restore(store, f"postgresql://nobody@127.0.0.1:{closed.getsockname()[1]}/none")
