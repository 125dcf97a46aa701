"""Serves every agent's Python tools and skills, every named toolbox and every configured MCP server."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from threadline.agents import Agent
from threadline.app import App
from threadline.config import Config
from threadline.core.catalogue import own_toolbox
from threadline.errors import SetupError
from threadline.executor import Executor
from threadline.resources import Resources
from threadline.store import Store
from threadline.threads import MAX_THREADS, Threads
from threadline.toolboxes import Toolbox
from threadline_tools.contexts import Contexts
from threadline_tools.functions import AnyTool, FunctionToolbox
from threadline_tools.jobs import Jobs
from threadline_tools.registrar import Registrar
from threadline_tools.servers import progress
from threadline_tools.servers.kept import KeptCalls
from threadline_tools.servers.toolbox import HANDSHAKE_SECONDS, ServerToolbox
from threadline_tools.skills import skill_tools
from threadline_tools.toolbox import Perform, perform


@asynccontextmanager
async def serve(
    store: Store,
    agents: Mapping[str, Agent] | Iterable[Agent],
    config: Config | None = None,
    *,
    toolboxes: Iterable[Toolbox] = (),
    slots: int = 2048,
    drain: float = 30.0,
    threads: int = MAX_THREADS,
    handshake: float = HANDSHAKE_SECONDS,
    perform: Perform = perform,
) -> AsyncIterator[list[str]]:
    """Gives the names of the toolboxes. On leaving, calls in hand get `drain` seconds to end.

    `toolboxes` are served besides those that the agents hold. Every request goes through `perform`.
    """
    executor = Executor(store, slots)
    jobs = Jobs(executor.linger)
    kept = KeptCalls(store)
    pool = Threads(threads)
    registrar = Registrar(store.registry)
    served = agents if isinstance(agents, Mapping) else {agent.name: agent for agent in agents}
    app = App(*(each for agent in served.values() for each in agent.toolboxes if isinstance(each, Toolbox)), *toolboxes)
    python_tools = _python_tools(served.values(), app, config.folder if config else Path.cwd())
    resources, shared = Resources(), {name: toolbox.resources for name, toolbox in app.toolboxes.items()}
    functions = {
        name: FunctionToolbox(tools, jobs, pool, Contexts(store, served, resources, shared.get(name, {})))
        for name, tools in python_tools.items()
    }
    servers: dict[str, ServerToolbox] = {}
    if config is not None:
        for name in config.server_names:
            if name in functions:
                raise SetupError(f"A toolbox and an MCP server are both named {name!r}. Rename one.")
            note = partial(registrar.note, name, mcp=True)
            servers[name] = ServerToolbox(name, config, handshake, note, partial(progress.publish, store), kept)
    try:
        for name, tools in python_tools.items():
            await resources.open(f"toolbox {name!r}", shared.get(name, {}))
            for tool in tools.values():
                await resources.open(f"tool {tool.name!r}", tool.resources)
        for name, toolbox in (functions | servers).items():
            await executor.serve_toolbox(name, partial(perform, toolbox), python_tools.get(name))
        for server in servers.values():
            server.start()
        for name, toolbox in functions.items():
            registrar.note(name, await toolbox.listing())
        await registrar.start()
        yield [*functions, *servers]
    finally:
        try:
            await asyncio.gather(executor.stop(drain), kept.stop(drain))
        finally:
            jobs.close()
            pool.close()
            await asyncio.gather(registrar.close(), *(server.close() for server in servers.values()))
            await resources.close()


def _python_tools(agents: Iterable[Agent], app: App, folder: Path) -> dict[str, Mapping[str, AnyTool]]:
    tools: dict[str, Mapping[str, AnyTool]] = {name: toolbox.tools for name, toolbox in app.toolboxes.items()}
    for agent in agents:
        tools[own_toolbox(agent.name)] = agent.own_tools
        if agent.skills:
            tools[agent.skills_toolbox] = skill_tools(agent.skills, folder)
    return tools
