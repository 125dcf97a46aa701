"""A run that kills every worker which takes it is parked, and takes no other run down with it."""

import asyncio

from tests.chaos.shop import AGENT, refunds
from tests.support.waiting import until


async def test_a_run_that_crashes_its_worker_is_parked_and_can_be_retried_or_failed(shop, client, order):
    bystanders = [f"{order}-{number}" for number in range(5)]
    for id in bystanders:
        await client.run(AGENT, refunds(id, gate=order), thread=id, id=id, wait=0)
    await until(lambda: all(id in shop.ledger() for id in bystanders))

    async def park(id):
        (shop.folder / f"{id}.poison").touch()
        await client.run(AGENT, refunds(id), thread=id, id=id, wait=0)
        (item,) = (await client.get(id, id, wait=None)).waiting
        assert item.kind == "parked"
        shop.stack.start_service("agent")  # The stack would otherwise give up on a service that dies this often.
        return item.id

    # The first is parked while the bystanders are held in their tools, so they live through every crash.
    mended, hopeless = f"{order}-mended", f"{order}-hopeless"
    waiting = await park(mended)
    shop.open_gate(order)
    runs = await asyncio.gather(*(client.get(id, id, wait=None) for id in bystanders))
    assert [(run.status, shop.ledger()[run.id], shop.model_calls(run.id)) for run in runs] == [("completed", 1, 2)] * 5

    (shop.folder / f"{mended}.poison").unlink()
    assert (await client.answer(mended, waiting, resolve="retry", wait=None)).output == f"Refunded {mended}."

    waiting = await park(hopeless)
    behind = await client.run(AGENT, refunds(order), thread=hopeless, wait=0)
    assert (await client.answer(hopeless, waiting, resolve="fail", wait=None)).error.code == "parked"
    assert (await client.get(hopeless, behind.id, wait=None)).output == f"Refunded {order}."
    assert hopeless not in shop.ledger()
