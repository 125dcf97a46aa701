"""The agent, llm and tools services in this process, each on its own connection to real NATS.

    async def test_something(system):
        await system.start(Agent("a", tools=[...]), script=lambda request: "Hello.")
        run = await system.client.run("a", "Hi")

Agents with no model get the scripted one. `crash` cuts a service off without a word, as SIGKILL would.
"""

import asyncio
import dataclasses
from contextlib import suppress

import threadline_agent.service
import threadline_llm.service
import threadline_tools.service
from tests.support.provider import ScriptedProvider
from threadline.client import Client
from threadline.config import load_config
from threadline.core.events import type_of
from threadline.presence import announce

SERVICES = ("llm", "tools", "agent")


class System:
    def __init__(self, open_store, folder, exits):
        self._open_store = open_store
        self._folder = folder
        self._exits = exits
        self.tool_options = {}
        self.replicas = {name: [] for name in SERVICES}

    async def start(self, *agents, script=lambda request: "Hello.", services=SERVICES, config="", **agent_options):
        """`config` is more of threadline.yaml. `agent_options` are the agent service's `slots` and `lease`."""
        self.provider = self._exits.enter_context(ScriptedProvider(script))
        (self._folder / "threadline.yaml").write_text(f"generic: {{base_url: '{self.provider.base_url}'}}\n{config}")
        self.deploy(*agents)
        self.agent_options = agent_options
        self.store = await self._open_store()
        self.client = Client(self.store)
        for name in services:
            await self.add(name)
        return self

    def deploy(self, *agents):
        """Replicas that are added from now on get these agents."""
        self.agents = {each.name: dataclasses.replace(each, model=each.model or "generic.scripted") for each in agents}

    async def add(self, name):
        """Start one more replica."""
        store, config = await self._open_store(), load_config(self._folder)
        service = {
            "agent": lambda: threadline_agent.service.serve(store, self.agents, config, drain=2, **self.agent_options),
            "llm": lambda: threadline_llm.service.serve(store, config, drain=0),
            "tools": lambda: threadline_tools.service.serve(store, self.agents, config, drain=0, **self.tool_options),
        }[name]
        ready, stop = asyncio.Event(), asyncio.Event()

        async def live():
            try:
                async with service() as serves:
                    await announce(store, name, serves)
                    await store.declare()  # A round trip, after which the server has every subscription.
                    ready.set()
                    await stop.wait()
            finally:
                await store.bus.close()

        task = asyncio.create_task(live())
        task.add_done_callback(lambda _: ready.set())
        await ready.wait()
        if task.done():
            await task
        self.replicas[name].append((store, stop, task))

    async def stop(self, name):
        """Drain the oldest replica."""
        _, stop, task = self.replicas[name].pop(0)
        stop.set()
        await task

    async def crash(self, name):
        store, stop, task = self.replicas[name].pop(0)
        await store.bus.close()
        stop.set()
        with suppress(Exception):
            await task

    async def close(self):
        for name, replicas in self.replicas.items():
            while replicas:
                await self.crash(name)

    async def events(self, thread):
        return [entry.event async for entry in self.client.events(thread, held=True)]

    async def event_types(self, thread):
        return [type_of(event) for event in await self.events(thread)]
