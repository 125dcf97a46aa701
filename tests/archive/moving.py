"""Ways to look at a log, and to carry one elsewhere."""

import io

from tests.support.waiting import until
from threadline.core.thread import Address
from threadline.store.reading import scan
from threadline_agent.replay import replay


async def exported(system, thread=None):
    lines = system.client.export(thread) if thread else system.client.export_all()
    return b"".join([line async for line in lines])


async def take(system, data, **options):
    return await system.client.import_archive(io.BytesIO(data), **options)


async def messages(store, stream="LOG"):
    return [each async for each in scan(store.bus, getattr(store.subjects, stream), ">", 0)]


async def at_rest(system):
    async def is_empty():
        return not await messages(system.store, "INBOX")

    await until(is_empty)


async def ended(system, thread, id):
    async def has_ended():
        return (run := await system.client.get(thread, id)).has_ended and run

    return await until(has_ended)


async def assert_replays(system, thread):
    recordings = [each async for each in system.store.log.tree(Address("default", thread))]
    verdict = await replay(recordings, system.agents)
    assert verdict.difference is None and verdict.threads == len(recordings)
