import asyncio
import uuid

import httpx
import pytest

from tests.chaos.shop import Shop
from threadline_cli.stack.servers import NatsServer

STORE_BYTES = 16 * 1024 * 1024


@pytest.fixture(scope="module")
def nats(tmp_path_factory):
    """A server of the module's own, to kill and to fill."""
    with NatsServer(tmp_path_factory.mktemp("nats"), STORE_BYTES) as server:
        yield server


@pytest.fixture(scope="module")
def shop(nats, postgres_url, tmp_path_factory):
    env = {
        "THREADLINE_NATS_URL": nats.url,
        "THREADLINE_DATABASE_URL": postgres_url,
        "THREADLINE_NAMESPACE": f"shop_{uuid.uuid4().hex[:8]}",
        "THREADLINE_LEASE_SECONDS": "1",
    }
    with Shop(tmp_path_factory.mktemp("shop"), env=env) as shop:
        yield shop


@pytest.fixture
async def client(shop):
    async with shop.connect() as client:
        await asyncio.to_thread(shop.stack.wait_ready)
        yield client


@pytest.fixture
async def http(shop):
    async with httpx.AsyncClient(base_url=shop.stack.gateway_url, timeout=60, trust_env=False) as http:
        yield http


@pytest.fixture
def order():
    """A name for an order, and for its run, thread and gate."""
    return uuid.uuid4().hex
