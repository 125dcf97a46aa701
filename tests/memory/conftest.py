from contextlib import AsyncExitStack

import pytest

import threadline_memory.service
import threadline_projector.service
from tests.projector.conftest import Tables
from threadline.client import Client


class Services:
    """The projector and any number of memory replicas, in this process, each on its own connection."""

    def __init__(self, open_store, store, url, exits):
        self._open_store, self._exits = open_store, exits
        self.url, self.store, self.client, self.tables = url, store, Client(store), Tables(url, store)

    async def add(self, url=None, **options):
        """Starts a replica. Await the result's `aclose` to stop it."""
        store, replica = await self._open_store(), await self._exits.enter_async_context(AsyncExitStack())
        await replica.enter_async_context(threadline_memory.service.serve(store, url or self.url, drain=0, **options))
        await store.declare()  # A round trip, after which the server has every subscription.
        return replica

    async def add_projector(self, url=None):
        await self._exits.enter_async_context(
            threadline_projector.service.serve(await self._open_store(), url or self.url)
        )

    def drop_tables(self):
        self.tables.rows(f"drop schema {self.store.subjects.namespace} cascade")


@pytest.fixture
async def bare(open_store, store, postgres_url):
    """With nothing running. Tests keep apart by namespace, which is also their schema."""
    async with AsyncExitStack() as exits:
        yield Services(open_store, store, postgres_url, exits)


@pytest.fixture
async def services(bare):
    await bare.add_projector()
    return bare


@pytest.fixture
async def ann(services):
    """A user's memories, with one replica to serve them."""
    await services.add()
    return services.client.memory(user="ann")
