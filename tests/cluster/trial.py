"""A cluster with customers, to which faults are done one at a time."""

import asyncio
from contextlib import asynccontextmanager, contextmanager
from random import Random

import aiohttp

import threadline
from tests.chaos.customers import Customers, HttpClient
from tests.chaos.evidence import collect
from tests.cluster.deployment import HOSTS, REPLICAS, ClusterShop, install_programs
from tests.cluster.namespaces import Namespaces
from tests.cluster.relays import Relays
from tests.cluster.traffic import IN_A_ROW, PATIENCE, Traffic
from tests.support.waiting import until
from threadline import presence


@contextmanager
def cluster(folder, *, on_loopback=False, env=None):
    """NATS and Postgres run, and no service yet."""
    install_programs()
    kind = Relays if on_loopback or not Namespaces.are_allowed() else Namespaces
    with kind(HOSTS) as network, ClusterShop(folder, network, env or {}) as shop:
        yield shop


@asynccontextmanager
async def trial_of(shop, seed):
    """Starts every replica at once, so that they race to make the streams."""
    for replica in REPLICAS:
        shop.stack.start(replica, "old")
    async with (
        shop.connect() as client,
        threadline.connect(shop.stack.nodes.url("agent")) as insider,
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
    ):
        customers = Customers(shop, client, HttpClient(session, shop.stack.gateway_urls), insider.store)
        trial = Trial(shop, client, insider.store, session, Traffic(customers, Random(seed)))
        await trial.is_whole()
        try:
            yield trial
        finally:
            trial.traffic.stop()


class Trial:
    def __init__(self, shop, client, store, session, traffic):
        self.shop = shop
        self.stack = shop.stack
        self.client = client
        self.store = store
        self.traffic = traffic
        self._session = session

    async def leader(self, stream):
        return await asyncio.to_thread(self.stack.nodes.leader, getattr(self.store.subjects, stream))

    async def is_whole(self):
        """Until every replica answers, both gateways are ready, and every NATS server has caught up."""

        async def is_ready(url):
            try:
                async with self._session.get(f"{url}/readyz") as reply:
                    return reply.ok
            except aiohttp.ClientError:
                return False

        async def all_are_there():
            await asyncio.sleep(0.2)
            return (
                self.stack.pids() == {replica.pid for replica in await presence.replicas(self.client.store)}
                and all([await is_ready(url) for url in self.stack.gateway_urls])
                and await asyncio.to_thread(self.stack.nodes.are_whole)
            )

        await until(all_are_there, PATIENCE)

    async def suffer(self, fault):
        """Orders flow from before the fault until after everything is whole again."""
        customers = self.traffic.customers
        customers.is_calm.clear()
        flowing = asyncio.create_task(self.traffic.flow())
        try:
            await self.traffic.sent(IN_A_ROW)
            await fault(self)
            await self.is_whole()
        finally:
            flowing.cancel()
        customers.is_calm.set()
        return await self.traffic.settle()

    async def evidence(self):
        self.stack.pids()
        return await collect(self.shop, self.store, self.traffic.orders, self.traffic.customers)
