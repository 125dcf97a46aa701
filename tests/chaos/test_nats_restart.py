"""Services and clients outlast their server."""

import asyncio

from tests.chaos.shop import AGENT, commits, refunds
from tests.support.waiting import until
from threadline import Entry
from threadline.core.events import RunCompleted, entries
from threadline_cli.stack.environment import SERVICES


async def test_services_and_clients_ride_out_a_restart(nats, shop, client, http, order):
    in_tool, in_model = f"{order}-tool", f"{order}-model"
    pids = [shop.stack.pids(name) for name in SERVICES]

    async def follow():
        seen = []
        async for update in client.stream(AGENT, refunds(in_tool, gate=order), thread=in_tool):
            if isinstance(update, Entry):
                seen.append(update)
        return seen

    following = asyncio.create_task(follow())
    waiting = asyncio.create_task(client.run(AGENT, refunds(in_model, think_until=order), thread=in_model))
    await until(lambda: in_tool in shop.ledger() and shop.model_calls(in_model))
    nats.kill()
    shop.open_gate(order)  # So both results come while there is nowhere to send them.
    assert "nats" in (await http.get("/readyz")).json()["missing"]
    await asyncio.to_thread(nats.start)

    assert (await waiting).output == f"Refunded {in_model}."
    seen = await following
    assert seen == [entry for commit in await commits(client, in_tool) for entry in entries(commit)]
    assert isinstance(seen[-1].event, RunCompleted)
    await until(lambda: shop.is_whole(client))
    reply = await http.post("/v1/runs", json={"agent": AGENT, "input": refunds(order), "wait": 60})
    assert reply.json()["output"] == f"Refunded {order}."
    assert {(shop.ledger()[id], shop.model_calls(id)) for id in (in_tool, in_model, order)} == {(1, 2)}
    assert [shop.stack.pids(name) for name in SERVICES] == pids
