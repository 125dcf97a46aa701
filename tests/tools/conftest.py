import sys
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path

import msgspec
import pytest
import yaml

from tests.support.waiting import until
from threadline.agents import Agent
from threadline.calls import Abandon, Call, Confirm
from threadline.config import load_config
from threadline.core.commands import Report
from threadline.core.steps import CallTool, ListTools, Reconcile
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline_tools.service import serve

THREAD = Address("acme", "t1")


class Owner:
    """Speaks to the tools service over the bus, as the owner of a thread does."""

    def __init__(self, store):
        self.store = store
        self.toolbox = "agent/shop"
        self._steps = count(1)

    async def call(self, tool, arguments=None, *, toolbox=None, idempotent=False, **envelope):
        return await self.send(CallTool(toolbox or self.toolbox, tool, arguments or {}, idempotent), **envelope)

    async def reconcile(self, tool, arguments=None, *, of):
        return await self.send(Reconcile(self.toolbox, tool, arguments or {}, of))

    async def list(self, toolbox=None, known=None):
        return await self.send(ListTools(toolbox or self.toolbox, known))

    async def send(self, request, step=None, attempt=1, **envelope):
        """Gives the result or the failure."""
        bus, step = self.store.bus, step or f"s{next(self._steps)}"
        call = Call(THREAD.tenant, THREAD.thread, "shop", "r1", step, attempt, bus.now() + 60, request, **envelope)
        with bus.mailbox() as mailbox:
            await bus.publish(self.store.subjects.tool_calls(request.toolbox), encode(call), mailbox.subject)
            reply = await mailbox.get(60)
        assert reply is not None and not reply.nobody
        await bus.publish(self._holder(step, attempt), encode(Confirm()))
        report = msgspec.json.decode(reply.data, type=Report)
        return report.error or report.result

    async def abandon(self, step):
        await self.store.bus.publish(self._holder(step, 1), encode(Abandon()))

    async def late_reports(self):
        async def read():
            return [pending.command async for pending in self.store.inbox.pending(THREAD, "shop", 0)]

        return await until(read)

    def _holder(self, step, attempt):
        return self.store.subjects.holder(THREAD.key("r1", step), attempt)


@pytest.fixture
def owner(store):
    return Owner(store)


@pytest.fixture
async def offer(open_store, tmp_path):
    """Starts the service with these tools for the agent `shop`, and these MCP servers. Gives a way to stop it."""
    async with AsyncExitStack() as stack:

        async def offer(*tools, servers=None, **options):
            (tmp_path / "threadline.yaml").write_text(yaml.safe_dump({"mcp": {"servers": servers or {}}}))
            store = await open_store()
            agents = {"shop": Agent("shop", tools=tools)}
            await stack.enter_async_context(serve(store, agents, load_config(tmp_path), **{"drain": 0, **options}))
            # A round trip, after which the server has the subscriptions.
            await store.inbox.holds(1)
            return stack.aclose

        yield offer


@pytest.fixture
def server():
    """The config entry for a program in ./servers."""

    def server(name, *args, **entry):
        program = Path(__file__).parent / "servers" / f"{name}.py"
        return {"command": sys.executable, "args": [str(program), *args], **entry}

    return server
