"""A full store refuses new work and says why. What it had accepted goes on once there is room."""

import asyncio

import pytest

from tests.chaos.limits import full_server, full_stream
from tests.chaos.shop import AGENT, refunds
from tests.support.waiting import until
from threadline.errors import StoreFullError


async def is_unready(http):
    reply = await http.get("/readyz")
    return reply.status_code == 503 and reply.json()["missing"] == ["room"] and reply.json()


async def is_ready(http):
    return (await http.get("/readyz")).status_code == 200


def full_log(store):
    return full_stream(store.bus, store.subjects.LOG)


def full_disk(store):
    return full_server(store.bus)


@pytest.mark.parametrize("full", [full_disk, full_log])
async def test_a_full_store_refuses_new_work_and_loses_nothing(shop, client, http, order, full):
    in_tool, in_model, in_approval = (f"{order}-{name}" for name in ("tool", "model", "approval"))
    inputs = {
        in_tool: refunds(in_tool, gate=order),
        in_model: refunds(in_model, think_until=order),
        in_approval: refunds(in_approval, tool="large_refund"),
    }
    for id in (in_tool, in_model):
        await client.run(AGENT, inputs[id], thread=id, id=id, wait=0)
    (approval,) = (await client.run(AGENT, inputs[in_approval], thread=in_approval, id=in_approval)).waiting
    await until(lambda: in_tool in shop.ledger() and shop.model_calls(in_model))
    accepted, said = list(inputs), len(shop.output)

    async def is_refused_over_http():
        id = f"{order}-{len(accepted)}"
        reply = await http.post("/v1/runs", json={"agent": AGENT, "input": refunds(id), "thread": id, "id": id})
        if reply.status_code == 200:
            accepted.append(id)  # The gateway's knowledge of the log may be a second old.
        return reply.status_code != 200 and reply

    async with full(client.store):
        shop.open_gate(order)
        await until(lambda: any(name == "agent" and "store is full" in line for name, line in shop.output[said:]))
        assert (await until(lambda: is_unready(http)))["checks"]["nats"] == "full"
        refusal = await until(is_refused_over_http)
        assert (refusal.status_code, refusal.json()["detail"][:17]) == (503, "The store is full")
        async with shop.connect() as newcomer:
            with pytest.raises(StoreFullError, match="nothing stored is lost"):
                await newcomer.run(AGENT, refunds(order), wait=0)
            repeat = await newcomer.run(AGENT, inputs[in_tool], thread=in_tool, id=in_tool, wait=0)
        assert repeat.status == "running"
        if full is full_log:
            assert repeat.waiting_for == "room in the store"

        # The worker dies with results that it could not commit, and its successor has to start with no room.
        await asyncio.to_thread(shop.stack.kill, "agent")
        await until(lambda: shop.is_whole(client))

    await until(lambda: is_ready(http))
    await client.answer(in_approval, approval.id, approve=True)
    for id in accepted:
        assert (await client.get(id, id, wait=None)).output == f"Refunded {id}."
    assert {id: rows for id, rows in shop.ledger().items() if order in id} == dict.fromkeys(accepted, 1)
    assert {shop.model_calls(id) for id in accepted} == {2}
    await until(lambda: is_accepted(client, refunds(order)))


async def is_accepted(client, input):
    try:
        return (await client.run(AGENT, input)).status == "completed"
    except StoreFullError:
        return False
