"""The workflows that every worker serves beside its app's, and the schedules that agents declare."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from threadline.agents import Agent
from threadline.client import Client
from threadline.schedules.changes import DECLARED, set_schedule
from threadline.schedules.clock import clock, later
from threadline.schedules.ticks import checked_schedule
from threadline.store.journals import Place
from threadline.store.registry import PUBLISH
from threadline.store.schedules import Scheduled, ScheduleDeleted
from threadline.topics.delivery import run_publication
from threadline.workflows.declaration import workflow

WORKFLOWS: tuple[Agent[Any, Any], ...] = (workflow(run_publication, name=PUBLISH, output=Any), later, clock)


async def declare_schedules(client: Client, agents: Mapping[str, Agent[Any, Any]]) -> None:
    """Make these agents' declared schedules what they are now. It writes only what has changed."""
    wanted = {
        f"{agent.name}{DECLARED}{name}": (agent.name, checked_schedule(schedule))
        for agent in agents.values()
        for name, schedule in agent.schedules.items()
    }
    for name, (agent, schedule) in wanted.items():
        await set_schedule(client, name, agent, schedule)
    for name, entry in (await client.store.schedules.entries(client.tenant)).items():
        if DECLARED in name and entry.agent in agents and name not in wanted:
            await client.store.schedules.change(client.tenant, partial(_deletion, name))


async def _deletion(name: str, entries: Mapping[str, Scheduled], _: Place) -> ScheduleDeleted | None:
    return ScheduleDeleted(name) if name in entries else None
