"""What `threadline dev` runs, but in this process: the six services, on real NATS and Postgres."""

from contextlib import AsyncExitStack

import threadline_agent.service
import threadline_gateway.service
import threadline_llm.service
import threadline_memory.service
import threadline_projector.service
import threadline_tools.service
from threadline.presence import announce
from threadline.project import load_project
from threadline_memory.embedders import embedder_for


class Stack:
    def __init__(self, open_store, listener, database_url):
        self._open_store = open_store
        self._listener = listener
        self.database_url = database_url
        self._running = {}
        self.project = None

    async def load(self, folder, *, config_changed):
        """Starts or restarts the services that read what has changed."""
        self.project = project = load_project(folder)
        agents, config, url = project.agents, project.config, self.database_url
        toolboxes, embedding = project.toolboxes.values(), config.memory.embedding_model

        def memory(store):
            embedder = embedder_for(store, embedding, folder) if embedding else None
            return threadline_memory.service.serve(store, url, embedder=embedder, drain=0)

        self._services = {
            "llm": lambda store: threadline_llm.service.serve(store, config, drain=0),
            "tools": lambda store: threadline_tools.service.serve(store, agents, config, toolboxes=toolboxes, drain=0),
            "agent": lambda store: threadline_agent.service.serve(store, agents, config, drain=2),
            "memory": memory,
            "projector": lambda store: threadline_projector.service.serve(store, url, folder=folder),
            "gateway": lambda store: threadline_gateway.service.serve(store, self._listener, database_url=url, drain=0),
        }
        stale = {"agent", "tools", "projector", *(("llm", "memory") if config_changed else ())}
        restarted = [name for name in self._running if name in stale]
        for name in restarted:
            await self._running.pop(name).aclose()
        await self.start("llm", "tools", "agent", *restarted)

    async def start(self, *names):
        for name in ("projector", *names) if "memory" in names else names:  # The projector makes memory's tables.
            if name not in self._running:
                exits = self._running[name] = AsyncExitStack()
                store = await self._open_store()
                exits.push_async_callback(store.bus.close)
                await announce(store, name, await exits.enter_async_context(self._services[name](store)))
                await store.declare()  # A round trip, after which the server has every subscription.

    async def close(self):
        while self._running:
            await self._running.popitem()[1].aclose()
