"""Serves every agent's Python tools, and every configured MCP server, as toolboxes."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial

from threadline.agents import Agent
from threadline.config import Config
from threadline.core.catalogue import own_toolbox
from threadline.executor import Executor
from threadline.store import Store
from threadline_tools.functions import FunctionToolbox
from threadline_tools.jobs import Jobs
from threadline_tools.servers.toolbox import HANDSHAKE_SECONDS, ServerToolbox
from threadline_tools.threads import MAX_THREADS, Threads
from threadline_tools.toolbox import Toolbox, perform


@asynccontextmanager
async def serve(
    store: Store,
    agents: Mapping[str, Agent] | Iterable[Agent],
    config: Config | None = None,
    *,
    slots: int = 2048,
    drain: float = 30.0,
    threads: int = MAX_THREADS,
    handshake: float = HANDSHAKE_SECONDS,
) -> AsyncIterator[list[str]]:
    """Gives the names of the toolboxes. On leaving, calls in hand get `drain` seconds to end."""
    executor = Executor(store, slots)
    jobs = Jobs(executor.linger)
    pool = Threads(threads)
    toolboxes: dict[str, Toolbox] = {
        own_toolbox(agent.name): FunctionToolbox(agent.own_tools, jobs, pool)
        for agent in (agents.values() if isinstance(agents, Mapping) else agents)
    }
    servers: dict[str, ServerToolbox] = {}
    if config is not None:
        for name in config.server_names:
            servers[name] = ServerToolbox(name, partial(config.server, name), config.folder, handshake)
    toolboxes |= servers
    try:
        for name, toolbox in toolboxes.items():
            await executor.serve(store.subjects.tool_calls(name), partial(perform, toolbox))
        for server in servers.values():
            server.start()
        yield list(toolboxes)
    finally:
        try:
            await executor.stop(drain)
        finally:
            jobs.close()
            pool.close()
            await asyncio.gather(*(server.close() for server in servers.values()))
