"""An executor's subscription to its attempt is written at leisure. Nothing may be lost by that."""

import asyncio
from threading import Event

from tests.support.provider import Reply, calls, in_turn
from tests.support.waiting import until
from threadline import Agent, ToolContext
from threadline.bus import connection
from threadline.calls import Probe
from threadline.core.values import encode


async def test_a_cancel_just_as_the_provider_gets_the_request_closes_its_connection(system, monkeypatch):
    await system.start(Agent("a"), script=in_turn(Reply("Late.", delay=Event())))
    monkeypatch.setattr(connection, "LEISURE_SECONDS", 0.5)

    run = await system.client.run("a", "Go", thread="t", wait=0)
    await until(lambda: system.provider.requests)
    assert (await system.client.cancel("t", run.id)).status == "cancelled"

    await until(lambda: system.provider.hangups == 1, timeout=10)


async def test_the_server_knows_the_holder_by_the_time_that_its_ticket_is_stored(system, monkeypatch):
    began = asyncio.get_running_loop().create_future()

    async def pay(ctx: ToolContext) -> None:
        began.set_result(ctx.idempotency_key)
        await asyncio.Event().wait()

    await system.start(Agent("a", tools=[pay]), script=in_turn(calls(("pay", {}))))
    monkeypatch.setattr(connection, "LEISURE_SECONDS", 600)

    await system.client.run("a", "Go", wait=0)
    key = await began

    assert await system.store.tickets.may_be_taken(key, 1, system.store.bus.now())
    assert await system.store.bus.request(system.store.subjects.holder(key, 1), encode(Probe()), 10)
