"""SIGTERM lets a service finish what it holds, so a deploy costs no unknown outcome and no second model call."""

import asyncio

import psutil
import pytest

from tests.chaos.shop import AGENT, commits, refunds
from tests.support.waiting import until
from threadline.core.events import StepLost


@pytest.mark.parametrize("service", ["agent", "llm", "tools", "projector", "gateway"])
async def test_sigterm_drains_a_service_under_load(shop, client, http, order, service):
    in_tool, in_model = f"{order}-tool", f"{order}-model"
    inputs = {in_tool: refunds(in_tool, gate=order), in_model: refunds(in_model, think_until=order)}
    posts = [
        asyncio.create_task(http.post("/v1/runs", json={"agent": AGENT, "input": input, "thread": id, "wait": 60}))
        for id, input in inputs.items()
    ]
    await until(lambda: in_tool in shop.ledger() and shop.model_calls(in_model))
    orders, is_replaced = list(inputs), asyncio.Event()

    async def keep_ordering():
        while not is_replaced.is_set():
            orders.append(id := f"{order}-{len(orders)}")
            assert (await client.run(AGENT, refunds(id, think=0.02, seconds=0.02), thread=id)).status == "completed"

    load = asyncio.gather(*(keep_ordering() for _ in range(4)))
    await until(lambda: len(orders) > 10)
    (pid,), said = shop.stack.pids(service), len(shop.output)
    psutil.Process(pid).terminate()
    await until(lambda: any(name == service and "draining" in line for name, line in shop.output[said:]))
    shop.open_gate(order)
    await until(lambda: ("stack", f"{service} exited with code 0. Restarting it.") in shop.output[said:])
    is_replaced.set()
    await load

    for reply in await asyncio.gather(*posts):
        run = reply.raise_for_status().json()
        assert (await client.get(run["thread"], run["id"], wait=None)).status == "completed"
    assert {(shop.ledger()[id], shop.model_calls(id)) for id in orders} == {(1, 2)}
    events = [event for id in orders for commit in await commits(client, id) for event in commit.events]
    assert [event for event in events if isinstance(event, StepLost)] == []
