"""Checks the definition of a run-time agent, before anything of it is stored."""

from collections.abc import Mapping
from typing import Any

from threadline.agents import Agent
from threadline.composition.parts import label_of
from threadline.config import Config
from threadline.config.files import suggest
from threadline.config.links import flaws_in
from threadline.config.runtime_agents import build_agent
from threadline.discovery.capabilities import unmet
from threadline.errors import SetupError
from threadline.project import with_models
from threadline.store import Store
from threadline.store.registry import AgentInfo, ToolboxInfo
from threadline.store.runtime_agents import AgentDefined, CheckAgent
from threadline_agent.team import Team, describe

AnyAgent = Agent[Any, Any]


async def vet(store: Store, config: Config, request: CheckAgent, peers: Mapping[str, AnyAgent]) -> AgentDefined:
    """`peers` are the tenant's run-time agents as they are now, deleted ones too. Raises `SetupError`."""
    agent = build_agent(request.name, request.definition)
    agent = with_models(agent, config, lambda field, value, text: SetupError(text))
    registered = await store.registry.agents(request.tenant)
    agents = {each.name: peers[each.name] for each in registered if each.name in peers} | {agent.name: agent}
    if (earlier := peers.get(agent.name)) is not None and earlier.needs_model != agent.needs_model:
        raise SetupError("A model agent cannot become a pattern, nor a pattern one: it may have runs. Use a new name.")
    _check_calls(agent, agents, registered)
    Team(agents, {}).handoffs(agent)
    if problem := unmet(agent.name, agent.requires, registered):
        raise SetupError(problem)
    shared = {box.name for box in await store.registry.all(ToolboxInfo) if "/" not in box.name}
    known = shared | set(config.server_names)
    for name in (*agent.servers, *agent.toolboxes):
        if name not in known:
            mend = suggest(str(name), known) if known else "None has registered."
            raise SetupError(f"There is no MCP server or toolbox {name!r:.80}. {mend}")
    return AgentDefined(request.definition, describe(agent))


def _check_calls(agent: AnyAgent, agents: Mapping[str, AnyAgent], registered: list[AgentInfo]) -> None:
    names = {agent.name, *(each.name for each in registered)}
    for name in _calls(agent):
        if name not in names:
            raise SetupError(f"There is no agent {name!r:.80}. {suggest(name, names)}")
    # All that is known of one that is deployed from files is its types.
    called = {name for each in agents.values() for name in _calls(each)} - agents.keys()
    deployed: dict[str, AnyAgent] = {
        info.name: Agent(info.name, input=info.input_schema, output=info.output_schema)
        for info in registered
        if info.name in called
    }
    # A flaw that names no other agent is one of types. A later deployment may have made one between others.
    for flaw in flaws_in({**deployed, **agents}, names):
        if flaw.name != flaw.agent or agent.name in (flaw.agent, *_calls(agents[flaw.agent])):
            raise SetupError(flaw.text)


def _calls(agent: AnyAgent) -> list[str]:
    return list(map(label_of, agent.reaches()))
