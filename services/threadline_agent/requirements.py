"""The capabilities that agents require, which another app may be registering at this moment."""

import asyncio
from collections.abc import Iterable
from typing import Any

import structlog

from threadline.agents import Agent
from threadline.discovery.capabilities import unmet
from threadline.errors import SetupError
from threadline.store import Store
from threadline.store.registry import AgentInfo
from threadline.tasks import persist

log = structlog.get_logger()

LOOK_SECONDS = 0.25


async def await_requirements(store: Store, agents: Iterable[Agent[Any, Any]], patience: float) -> None:
    needy, loop = [agent for agent in agents if agent.requires], asyncio.get_running_loop()
    deadline, said = loop.time() + patience, None
    while needy:
        registered = await persist(lambda: store.registry.all(AgentInfo), patience)
        problem = next(filter(None, (unmet(agent.name, agent.requires, registered) for agent in needy)), None)
        if problem is None:
            return
        if loop.time() >= deadline:
            raise SetupError(f"{problem} None came within {patience:g} s. Deploy one, or change `requires`.")
        if problem != said:
            log.warning("waiting for a capability", reason=(said := problem))
        await asyncio.sleep(LOOK_SECONDS)
