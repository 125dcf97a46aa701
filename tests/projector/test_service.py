"""The projector among failures and other replicas."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest
from structlog.testing import capture_logs

from tests.projector.conftest import finish_runs
from tests.projector.histories import History
from tests.support.waiting import until
from threadline.errors import SetupError
from threadline.postgres.connections import connection_string
from threadline_cli.stack.servers import PostgresServer
from threadline_projector.service import serve

COMPLETED = "select count(*) from runs where status = 'completed'"


async def test_replicas_that_start_together_write_each_commit_once(open_store, store, database_url, tables):
    stores, done = [await open_store() for _ in range(3)], asyncio.Event()

    async def replica(own_store):
        async with serve(own_store, database_url):
            await done.wait()

    with capture_logs() as logs:
        replicas = asyncio.gather(*map(replica, stores))
        for wave in range(5):
            await finish_runs(store, *range(wave * 10, wave * 10 + 10))
            await tables.caught_up()
        done.set()
        await replicas

    assert tables.column(COMPLETED) == [50]
    assert tables.column("select count(*) from commits") == [100]
    assert tables.column("select count(*) from problems") == [0]
    assert logs == []


async def test_a_replica_frozen_in_the_middle_of_a_write_holds_nobody_up(nats_url, store, database_url, tables):
    environment = {
        "THREADLINE_NATS_URL": nats_url,
        "THREADLINE_DATABASE_URL": database_url,
        "THREADLINE_NAMESPACE": store.subjects.namespace,
    }
    command = [sys.executable, "-m", "threadline_cli", "serve", "projector"]
    with subprocess.Popen(command, env=os.environ | environment) as frozen:
        try:
            await tables.become("select count(*) from commits", [0])
            with tables.connect() as blocker, blocker.transaction():
                blocker.execute("select from progress where stream = 'log' for update")
                await finish_runs(store, "before")
                await tables.become("select count(*) from pg_locks where not granted", [1])
                frozen.send_signal(signal.SIGSTOP)
            async with serve(store, database_url):
                await finish_runs(store, "during")
                await tables.become(COMPLETED, [2])
            frozen.send_signal(signal.SIGCONT)
            await finish_runs(store, "after")
            await tables.become(COMPLETED, [3])
            frozen.terminate()
            assert frozen.wait(30) == 0
        finally:
            frozen.kill()


async def test_it_starts_without_postgres_and_rides_out_a_crash(store, tables, tmp_path):
    with PostgresServer(tmp_path / "postgres") as postgres:
        tables.url = postgres.url
        postgres.stop()
        with capture_logs() as logs:
            async with serve(store, postgres.url):
                await finish_runs(store, "while down")
                await until(lambda: logs)
                await asyncio.to_thread(postgres.start)
                await tables.become(COMPLETED, [1])
                postgres.kill()
                await finish_runs(store, "after the crash")
                await asyncio.to_thread(postgres.start)
                await tables.become(COMPLETED, [2])
    assert postgres.password not in str(logs)


async def test_a_dropped_schema_is_rebuilt_though_nothing_new_happens(store, database_url, tables):
    await finish_runs(store, "a", "b")
    async with serve(store, database_url):
        await tables.become(COMPLETED, [2])
        tables.rows(f"drop schema {store.subjects.namespace} cascade")
        await tables.become(COMPLETED, [2])


async def test_a_newer_schema_is_refused_at_the_start_and_left_alone_later(store, database_url, tables):
    with capture_logs() as logs:
        async with serve(store, database_url):
            tables.rows("insert into migrations (version) values (999)")
            await finish_runs(store, "a")
            await until(lambda: "version 999" in str(logs))
    assert tables.column("select count(*) from commits") == [0]

    with pytest.raises(SetupError, match=r"version 999.*Upgrade"):
        async with serve(store, database_url):
            pass


@pytest.mark.parametrize("new_runs", [1, 5], ids=["shorter", "longer"])
async def test_a_replaced_log_is_reported_and_never_mixed_with_the_old(store, database_url, tables, new_runs):
    await finish_runs(store, "old1", "old2")
    async with serve(store, database_url):
        await tables.caught_up()
    await store.bus.request(f"$JS.API.STREAM.DELETE.{store.subjects.LOG}", b"", 5)
    await store.declare()
    for name in range(new_runs):
        await History(str(name)).start().reply(text="From another log.").save(store)

    with capture_logs() as logs:
        async with serve(store, database_url):
            await tables.become("select count(*) from progress where halted like 'The log has been replaced%'", [1])
            await until(lambda: "The log has been replaced" in str(logs))
            assert tables.column("select thread from threads order by 1") == ["old1", "old2"]

            tables.rows(f"alter schema {store.subjects.namespace} rename to kept")
            await tables.become(COMPLETED, [new_runs])
    assert tables.column("select count(*) from kept.commits") == [4]


@pytest.mark.parametrize("password", ["sec%zzret", "sec@ret", "sec/ret", "sec ret"])
def test_a_malformed_url_is_refused_without_showing_its_password(password):
    with pytest.raises(SetupError, match="THREADLINE_DATABASE_URL") as refusal:
        connection_string(f"postgresql://user:{password}@127.0.0.1:1/db", "projector")
    assert "sec" not in str(refusal.value)
    assert refusal.value.__context__ is None
