"""The pages that list agents, and show one with its graph."""

import asyncio
from typing import Any

from litestar import get
from litestar.response.base import ASGIResponse

from threadline.client.directory import ListedAgent
from threadline.errors import NotFoundError, TooLargeError, UnavailableError
from threadline_gateway.console.definitions import as_yaml
from threadline_gateway.console.diagrams import completed, draw
from threadline_gateway.console.pages import page
from threadline_gateway.console.progress import LatestRun, Standing, Step, latest_runs, standings, steps_of
from threadline_gateway.context import Context, Request, context_of
from threadline_gateway.incoming import path_id, query
from threadline_gateway.roles import needs


@get("/console/agents", opt=needs("read"))
async def list_agents(request: Request) -> ASGIResponse:
    agents, wanted = await context_of(request).client.agents(), (query(request, "q") or "").strip()
    found = [agent for agent in agents if wanted.casefold() in _words(agent).casefold()]
    return page(request, "agents.html", agents=found, total=len(agents), wanted=wanted)


@get("/console/agents/{agent:str}", opt=needs("read"))
async def show_agent(request: Request) -> ASGIResponse:
    context = context_of(request)
    agent = await context.client.get_agent(path_id(request, "agent"))
    thread, run = query(request, "thread"), query(request, "run")
    values = await _graph(context, agent, (thread, run) if thread and run else None)
    definition = None if agent.definition is None else as_yaml(agent.definition)
    return page(request, "agent.html", agent=agent, definition=definition, **values)


ROUTES = (list_agents, show_agent)


def _words(agent: ListedAgent) -> str:
    kind = agent.structure.kind if agent.structure else ""
    return "\n".join((agent.name, agent.description, kind, *agent.tags, *agent.capabilities, *agent.models))


async def _graph(context: Context, agent: ListedAgent, chosen: tuple[str, str] | None) -> dict[str, Any]:
    """With no Postgres, a chosen run still shows what it has reported itself."""
    tenant, problem = context.caller.tenant, None
    run = await context.client.get(*chosen) if chosen else None
    if run is not None and run.agent != agent.name:
        raise NotFoundError(f"That run is of the agent {run.agent!r}, not of {agent.name!r}.")
    runs: list[LatestRun] = []
    steps: list[Step] = []
    try:
        runs = await latest_runs(context.tables, tenant, agent.name)
        if run is None and runs:
            run = await context.client.get(runs[0].thread, runs[0].run)
        steps = await steps_of(context.tables, tenant, run) if run else []
    except (UnavailableError, NotFoundError) as error:  # The tables may have yet to hear that a thread was erased.
        problem = str(error)
    structure = completed(agent, (step.name for step in steps if step.kind in ("agent", "handoff")))
    try:
        diagram = await asyncio.to_thread(draw, structure) if structure.nodes else None
    except TooLargeError:
        diagram = None
    return {
        "diagram": diagram,
        "standings": standings(structure, run, steps) if run else [Standing()] * len(structure.nodes),
        "run": run,
        "is_chosen": chosen is not None,
        "runs": runs,
        "problem": problem,
    }
