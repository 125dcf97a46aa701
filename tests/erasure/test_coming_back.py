"""Nothing that copies data brings back what was erased."""

import asyncio

import psycopg
import pytest

from tests.archive.moving import at_rest, exported, take
from tests.erasure.test_erasing import memories
from tests.support.waiting import until
from threadline.archive.restoring import restore
from threadline.errors import ConflictError, ErasedError
from threadline.store.schedules import Schedule
from threadline_projector.rebuild import rebuild
from threadline_projector.verify import verify


async def test_no_rebuild_import_or_restore_brings_a_user_back(world, marker):
    client, store = world.client, world.store
    await client.run("support", f"report: {marker}", thread="hers", user="ann")
    await client.save_checkpoint("hers", marker)
    await client.fork("hers", to="fork")
    await client.set_schedule("hers", "support", Schedule("@yearly", marker, user="ann"))
    await client.run("support", "report: bob's", thread="his", user="bob")
    await at_rest(world.system)
    before = await exported(world.system)
    assert marker.encode() in before

    async def assert_only_bob_is_left():
        await world.tables.caught_up()
        assert await memories(client, user="ann") == {}
        assert await memories(client, agent="support") == {"shared": "bob's"}
        assert await client.schedules() == []
        assert world.tables.column("select thread from threads") == ["his"]
        assert world.holders(marker) == set()
        assert marker.encode() not in await exported(world.system)
        assert (await verify(store, world.url)).findings == []
        with pytest.raises(ErasedError):
            await client.run("support", "Hi", thread="fork")

    await world.erase(user="ann")
    await rebuild(store, world.url, memory=True)
    await assert_only_bob_is_left()

    with pytest.raises(ConflictError, match="erased"):
        await take(world.system, before)
    await take(world.system, before, skip_conflicts=True)
    await assert_only_bob_is_left()

    for stream in (store.subjects.LOG, store.subjects.BLOBS):
        await store.bus.clear(stream)
    assert (await restore(store, world.url)).threads >= 1
    await take(world.system, before, skip_conflicts=True)
    await assert_only_bob_is_left()


@pytest.mark.parametrize("then", ["update progress set halted = null", "select from threads"])
async def test_a_restore_outlasts_a_batch_or_a_reader_that_locks_in_another_order(world, then):
    await world.client.run("support", "report: bob's", thread="his")
    await at_rest(world.system)
    await world.tables.caught_up()
    await world.store.bus.clear(world.store.subjects.LOG)
    schema = f"-c search_path={world.store.subjects.namespace} -c deadlock_timeout=60s"
    async with await psycopg.AsyncConnection.connect(world.url, options=schema) as rival:
        await rival.execute("lock table commits in row exclusive mode")
        restoring = asyncio.create_task(restore(world.store, world.url))
        blocked = "select pid from pg_locks where not granted and mode = 'AccessExclusiveLock'"
        await until(lambda: world.tables.column(blocked))
        await rival.execute(then)
    assert (await restoring).threads == 1
