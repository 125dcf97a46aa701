"""A NATS server whose files can be searched, with every service but the gateway."""

import asyncio
import re
import subprocess
import uuid
from contextlib import AsyncExitStack

import pytest

from tests.memory.conftest import Services
from tests.support.provider import calls
from threadline import Agent, Memory, ToolContext, tool, workflow
from threadline_cli.stack import programs
from threadline_cli.stack.servers import NatsServer

gate = {}


@tool(idempotent=True)
async def report(text: str, ctx: ToolContext) -> str:
    """Write a long report, and note it."""
    await ctx.memory.remember(f"about {text}", text)
    await ctx.memory_of("thread").remember("here", text)
    await ctx.memory_of("agent").remember("shared", text)
    await ctx.memory_of("agent").remember(f"dropped {text}", text)
    await ctx.memory_of("agent").forget(f"dropped {text}")
    return f"{text} " * 30_000


@tool
async def slow(text: str, ctx: ToolContext) -> str:
    """Wait for the test."""
    gate["began"].set()
    await gate["open"].wait()
    try:
        await ctx.memory_of("agent").remember("late", text)
    finally:
        gate["ended"].set()
    return text


def script(request):
    last = request["messages"][-1]
    name, _, text = str(last["content"]).partition(": ")
    return calls((name, {"text": text})) if last["role"] == "user" and text else "Done."


support = Agent("support", tools=[report, slow], memory=Memory(recall=0))


@workflow
async def asker(ctx, text: str) -> str:
    await ctx.memory_of("agent").remember("asked", text)
    return await ctx.ask(text, timeout=3600)


@workflow
async def boss(ctx, text: str) -> str:
    return await ctx.call(asker, text)


@workflow
async def long(ctx, text: str) -> str:
    for _ in range(60):
        await ctx.step(lambda: text, name="repeat")
    return await ctx.call(support, text)


@workflow
async def payer(ctx, text: str) -> str:
    await ctx.step(lambda: gate["receipt"], name="pay")
    return "Paid."


@workflow
async def clerk(ctx, text: str) -> str:
    return await ctx.call(payer, text)


@pytest.fixture(scope="module")
def nats_server(tmp_path_factory):
    with NatsServer(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


@pytest.fixture
def marker():
    return f"marker{uuid.uuid4().hex}"


class World(Services):
    async def erase(self, *thread, **whom):
        receipt = await self.client.erase(*thread, **whom, database_url=self.url)
        assert receipt.remaining == []
        return receipt

    def holders(self, marker):
        """The streams or other files of NATS that hold it, and Postgres if its dump does."""
        found = set()
        for file in self.folder.rglob("*"):
            try:
                if file.is_file() and marker.encode() in file.read_bytes():
                    stream = re.search(r"/streams/[^/]*_([A-Z]+)/", str(file))
                    found.add(stream[1] if stream else str(file))
            except FileNotFoundError:
                continue
        command = [programs.postgres_bin() / "pg_dump", self.url]
        dump = subprocess.run(command, capture_output=True, check=True, text=True).stdout
        return found | ({"Postgres"} if marker in dump or marker.encode().hex() in dump else set())


@pytest.fixture
async def exits(open_store, database_url):
    """Closed before the connections and the database are."""
    async with AsyncExitStack() as exits:
        yield exits


@pytest.fixture
async def world(open_store, store, database_url, system, nats_server, exits):
    gate.update({name: asyncio.Event() for name in ("began", "open", "ended")}, receipt="Receipt 1")
    world = World(open_store, store, database_url, exits)
    world.folder, world.system = nats_server.data_dir, system
    await world.add_projector()
    await world.add()
    await system.start(support, asker, boss, long, payer, clerk, script=script)
    return world
