import itertools
import json
import ssl
from contextlib import AsyncExitStack

import httpx
import pytest

import threadline_memory.service
import threadline_projector.service
from tests.gateway import routers
from tests.gateway.shop import open_shop
from tests.support.provider import calls
from threadline.agents import Agent
from threadline.client import Client
from threadline.presence import announce
from threadline.tools import tool
from threadline_gateway.server import listen
from threadline_gateway.service import serve


@pytest.fixture
async def exits(open_store):
    async with AsyncExitStack() as exits:
        yield exits


@pytest.fixture
def open_gateway(open_store, exits, monkeypatch):
    """Starts a gateway, and gives an HTTP client for it. The client's `stop_gateway` drains it."""
    monkeypatch.setattr("threadline_gateway.app.Litestar", exits.enter_context(routers.lending()))

    async def open_gateway(store=None, **options):
        listener = exits.enter_context(listen("127.0.0.1", 0))
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        gateway = await exits.enter_async_context(AsyncExitStack())
        await gateway.enter_async_context(serve(store or await open_store(), listener, **options))
        no_roots = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the usual ones is slow, and this is plain HTTP.
        http = httpx.AsyncClient(base_url=address, timeout=60, trust_env=False, verify=no_roots)
        await exits.enter_async_context(http)
        http.stop_gateway = gateway.aclose
        return http

    return open_gateway


@pytest.fixture
async def http(open_gateway):
    return await open_gateway()


@pytest.fixture
def key(store):
    """Makes a key with these roles. From then on, every gateway asks for one."""
    names = (f"key-{number}" for number in itertools.count(1))
    return lambda *roles, tenant="default": Client(store, tenant).create_key(next(names), roles)


@pytest.fixture
def start_projector(open_store, exits, database_url):
    async def start_projector():
        store = await open_store()
        await exits.enter_async_context(threadline_projector.service.serve(store, database_url))
        await announce(store, "projector", [])
        await store.declare()

    return start_projector


@pytest.fixture
def start_memory(open_store, exits, database_url):
    async def start_memory():
        store = await open_store()
        await exits.enter_async_context(threadline_memory.service.serve(store, database_url, drain=0))
        await announce(store, "memory", [])
        await store.declare()

    return start_memory


@pytest.fixture
async def refunds(system):
    """Starts the agent `support`, and gives the orders that it has refunded. It refunds those that the input lists."""
    paid = []

    @tool(approval=True)
    async def refund(order: int) -> str:
        """Refund an order."""
        paid.append(order)
        return "Paid."

    def script(request):
        last = request["messages"][-1]
        if last["role"] == "user" and last["content"].startswith("["):
            return calls(*[("refund", {"order": order}) for order in json.loads(last["content"])])
        return "All done."

    await system.start(Agent("support", tools=[refund]), script=script)
    return paid


@pytest.fixture
async def shop(system):
    shop = await open_shop(system)
    yield shop
    shop.go_on.set()
