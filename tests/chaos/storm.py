"""Orders and faults together: the seed fixes both, though not how the processes interleave."""

import asyncio
from collections import Counter
from contextlib import suppress
from random import Random
from typing import NamedTuple

import aiohttp

from tests.chaos.customers import Customers, HttpClient, draw_order
from tests.chaos.evidence import Evidence, collect
from tests.chaos.faults import Saboteur, deal
from tests.chaos.shop import Shop
from tests.support.waiting import until
from threadline import presence

REPLICAS = {"agent": 2, "llm": 2, "tools": 2, "projector": 2, "gateway": 2}
RECOVERY_SECONDS = 90
RUNS_PER_SECOND = 8


class Outcome(NamedTuple):
    evidence: Evidence
    faults: Counter
    counts: Counter


def storm(folder, *, seed, runs, rounds, lease, replicas=REPLICAS, env=None):
    random = Random(seed)
    orders = [draw_order(random, number) for number in range(runs)]
    faults = deal(random, rounds=rounds, runs=runs, replicas=replicas, lease=lease)
    with Shop(folder, replicas=replicas, env={"THREADLINE_LEASE_SECONDS": str(lease), **(env or {})}) as shop:
        return asyncio.run(_weather(shop, orders, faults))


async def _weather(shop, orders, faults):
    async with shop.connect() as client, aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        customers, saboteur = (
            Customers(shop, client, HttpClient(session, shop.stack.gateway_urls), client.store),
            Saboteur(shop.stack),
        )
        await until(lambda: shop.is_whole(client))
        async with asyncio.TaskGroup() as group:
            serving = []
            async with asyncio.TaskGroup() as striking:
                for number, order in enumerate(orders):
                    serving.append(group.create_task(customers.serve(order)))
                    await asyncio.sleep(1 / RUNS_PER_SECOND)
                    # Orders wait for a fault that is late, so that none is left to strike an idle system.
                    for fault in (fault for fault in faults if fault.after == number):
                        striking.create_task(saboteur.strike(fault, struck := asyncio.Event()))
                        await struck.wait()
            await _recovery(shop, client)
            customers.is_calm.set()
            _, stranded = await asyncio.wait(serving, timeout=RECOVERY_SECONDS)
            for task in stranded:
                task.cancel()
        await asyncio.to_thread(shop.stack.wait_ready)  # Which also shows what the newest processes have printed.
        return Outcome(await collect(shop, client.store, orders, customers), saboteur.done, customers.counts)


async def _recovery(shop, client):
    with suppress(TimeoutError):
        return await until(lambda: shop.is_whole(client), RECOVERY_SECONDS)
    alive = sorted(replica.name for replica in await presence.replicas(client.store))
    raise AssertionError(f"{RECOVERY_SECONDS} s after the last fault, only these answer: {alive}. See {shop.folder}.")
