import asyncio

import pytest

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
