import json
import os
import sys
from contextlib import AsyncExitStack

import psycopg
import pytest

from tests.docs.desk import Desk
from tests.docs.launcher import launcher
from tests.docs.model import script
from tests.docs.outside import shop
from tests.docs.stack import Stack
from tests.support.provider import ScriptedProvider
from threadline.client import Client
from threadline_gateway.server import listen


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    with launcher(folder := tmp_path_factory.mktemp("bin")):
        yield folder


@pytest.fixture(scope="module")
def provider():
    with ScriptedProvider(script) as provider:
        yield provider.base_url.split("/")[2]


@pytest.fixture(scope="module")
def database(postgres_url):
    """Pages keep apart by namespace."""
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute("create database docs")
        yield f"{postgres_url.rpartition('/')[0]}/docs"
        admin.execute("drop database docs with (force)")


@pytest.fixture
async def desk(tmp_path, programs, provider, database, nats_url, namespace, open_store, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # Loading an app adds its folder.
    async with AsyncExitStack() as exits:
        listener = exits.enter_context(listen("127.0.0.1", 0))
        gateway = f"127.0.0.1:{listener.getsockname()[1]}"
        addresses = {
            "localhost:8700": gateway,
            "127.0.0.1:8700": gateway,
            "127.0.0.1:8080": provider,
            "127.0.0.1:11434": provider,
            "127.0.0.1:9000": await exits.enter_async_context(shop()),
        }
        stack = Stack(open_store, listener, database)
        exits.push_async_callback(stack.close)
        desk = Desk(tmp_path, programs, stack, Client(await open_store()), addresses)
        exits.callback(desk.close)
        desk.env["THREADLINE_NAMESPACE"] = namespace
        location = {"nats_url": nats_url, "database_url": database, "gateway_url": f"http://{gateway}"}
        (tmp_path / ".threadline").mkdir()
        (tmp_path / ".threadline" / "stack.json").write_text(
            json.dumps({**location, "namespace": namespace, "pid": os.getpid()})
        )
        yield desk
    sys.modules.pop("app", None)
