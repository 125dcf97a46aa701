import asyncio

import pytest

import threadline_projector.service
from tests.support.waiting import until
from threadline.errors import ErasedError
from threadline_projector.retention import Retention


async def test_only_idle_finished_threads_expire_however_many_replicas_sweep(world, open_store, marker):
    client = world.client
    await client.run("support", f"report: {marker}", thread="old", user="ann")
    await client.run("long", marker, thread="old parent")
    await client.run("boss", "May I?", thread="waiting", id="r")
    await client.run("support", "Hi", thread="revived")
    await world.tables.caught_up()
    last = world.store.bus.now()
    line = await until(lambda: (now := world.store.bus.now()) > last + 0.1 and now)
    await client.run("support", "Hi again", thread="revived")

    async def sweep():
        store = await open_store()
        await Retention(store, world.url, store.bus.now() - line).sweep()

    await asyncio.gather(sweep(), sweep())

    assert world.holders(marker) == set()
    with pytest.raises(ErasedError):
        await client.history("old")
    assert len(await client.history("revived")) == 4
    (question,) = (await client.get("waiting", "r")).waiting
    assert (await client.answer("waiting", question.id, text="Yes", wait=None)).output == "Yes"


async def test_a_fork_has_an_age_of_its_own(world):
    await world.client.run("support", "Hi", thread="old")
    last = world.store.bus.now()
    line = await until(lambda: (now := world.store.bus.now()) > last + 0.1 and now)
    await world.client.fork("old", to="young")
    await world.tables.caught_up()

    await Retention(world.store, world.url, world.store.bus.now() - line).sweep()

    assert world.tables.column("select thread from threads") == ["young"]
    assert (await world.client.run("support", "Hi again", thread="young")).status == "completed"


async def test_the_projector_sweeps_by_itself_when_it_has_the_setting(world, open_store, marker):
    await world.client.run("support", marker, thread="t")
    await world.tables.caught_up()
    assert world.holders(marker) >= {"LOG", "Postgres"}

    async with threadline_projector.service.serve(await open_store(), world.url, retention_days=1 / 86400):
        # In a thread, since a dump would hold up the loop on which the projector sweeps.
        await until(lambda: asyncio.to_thread(lambda: not world.holders(marker)))
