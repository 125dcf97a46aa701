import asyncio
import itertools
import json
from contextlib import AsyncExitStack

import msgspec
import pytest

from tests.support.provider import ScriptedProvider, in_turn
from threadline.calls import Abandon, Call, Confirm, Delta, ModelRequest
from threadline.config import load_config
from threadline.core.commands import Report
from threadline.core.messages import Message, Prompt, Text
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline_llm import presets
from threadline_llm.retries import Patience
from threadline_llm.service import serve

ADDRESS = Address("default", "t.1")


class Owner:
    """Plays a thread's owner: sends model calls over the bus, and reads their deltas and reports."""

    def __init__(self, store):
        self.store = store
        self.deltas = []
        self._steps = itertools.count(1)

    async def listen(self):
        async def keep(packet):
            self.deltas.append(msgspec.json.decode(packet.data, type=Delta))

        await self.store.bus.subscribe(self.store.subjects.deltas(ADDRESS), keep)

    async def send(self, model="generic.m", messages=None, allowance=None, **prompt):
        bus, step = self.store.bus, str(next(self._steps))
        request = ModelRequest(Prompt(model, **prompt), messages or [Message("user", (Text("Hi"),))], allowance)
        call = Call(ADDRESS.tenant, ADDRESS.thread, "agent", "r1", step, 1, bus.now() + 60, request)
        outcome = asyncio.get_running_loop().create_future()

        async def receive(packet):
            report = msgspec.json.decode(packet.data, type=Report)
            await self._signal(step, Confirm())
            outcome.set_result(report.error or report.result)

        mailbox = f"owner.{bus.unique()}"
        await bus.subscribe(mailbox, receive)
        await bus.publish(self.store.subjects.model_calls, encode(call), mailbox)
        return outcome

    async def ask(self, *args, **prompt):
        return await asyncio.wait_for(await self.send(*args, **prompt), 30)

    async def abandon(self, step):
        await self._signal(step, Abandon())

    async def _signal(self, step, signal):
        await self.store.bus.publish(self.store.subjects.holder(ADDRESS.key("r1", step), 1), encode(signal))


@pytest.fixture
def provider(monkeypatch):
    """Every preset points here too, and the machine's own keys and proxies are out of sight."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with ScriptedProvider(in_turn("Hello there.")) as provider:
        for name, preset in list(presets.PRESETS.items()):
            for variable in filter(None, (preset.key_variable, preset.url_variable)):
                monkeypatch.delenv(variable, raising=False)
            if preset.base_url:
                monkeypatch.setitem(
                    presets.PRESETS, name, presets.Preset(**vars(preset) | {"base_url": provider.base_url})
                )
        yield provider


@pytest.fixture
async def owner(store):
    owner = Owner(store)
    await owner.listen()
    return owner


@pytest.fixture
async def start(open_store, store, owner, provider, tmp_path):
    """Starts the service before a provider that gives `replies` in turn, and gives the owner that calls it.

    With `replicas`, each has a connection of its own, and `start.stores` lists them.
    """
    async with AsyncExitStack() as stack:

        async def start(*replies, config=None, replicas=0, **patience):
            if replies:
                provider.script = in_turn(*replies)
            sections = {"generic": {"base_url": provider.base_url}} if config is None else config
            (tmp_path / "threadline.yaml").write_text(json.dumps(sections))
            patience = Patience(**{"first_pause": 0.001, **patience})
            start.stores = [await open_store() for _ in range(replicas)] or [store]
            for each in start.stores:
                await stack.enter_async_context(serve(each, load_config(tmp_path), drain=0, patience=patience))
            return owner

        yield start
