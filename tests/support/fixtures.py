import uuid
from contextlib import ExitStack

import pytest

from threadline.bus.nats import NatsBus
from threadline.store import Store


@pytest.fixture
def namespace():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
async def open_store(nats_url, namespace):
    """Opens one more connection to this test's namespace, as another process would."""
    buses = []

    async def open_store():
        buses.append(await NatsBus.connect(nats_url))
        store = Store(buses[-1], namespace)
        await store.declare()
        return store

    yield open_store
    for bus in buses:
        await bus.close()


@pytest.fixture
async def store(open_store):
    return await open_store()


@pytest.fixture
async def system(open_store, tmp_path):
    from tests.support.system import System

    with ExitStack() as exits:
        system = System(open_store, tmp_path, exits)
        yield system
        await system.close()
