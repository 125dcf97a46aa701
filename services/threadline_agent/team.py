"""The agents of one worker, as each of them sees the others: as tools to call, and as takers of a handoff."""

from collections.abc import Mapping
from typing import Any

from threadline.agents import AGENTS_PLACEHOLDER, Agent, listed_agents
from threadline.core.loop.definition import TRANSFER, Definition
from threadline.core.steps import ToolSpec
from threadline.errors import SetupError
from threadline.patterns.structure import structure_of
from threadline.plugins import Deny, Plugin, ToolRequest
from threadline.plugins.calling import call
from threadline.store.registry import AgentInfo

AnyAgent = Agent[Any, Any]

_CONTEXT = {"type": "string", "description": "What the next agent should know that the conversation does not say."}


class Team:
    """`others` are the agents that had registered when this worker started."""

    def __init__(self, agents: Mapping[str, AnyAgent], others: Mapping[str, AgentInfo]) -> None:
        self.definitions: dict[str, Definition] = {}
        self._agents = agents
        self._others = others

    def instruction(self, agent: AnyAgent) -> str:
        """Empty if a function writes it."""
        text = agent.instruction if isinstance(agent.instruction, str) else ""
        roster = {each.name: each.description for each in self.delegates(agent)}
        return text.replace(AGENTS_PLACEHOLDER, listed_agents(roster)) if roster else text

    def delegates(self, agent: AnyAgent) -> tuple[ToolSpec, ...]:
        return tuple(self._as_tool(each if isinstance(each, str) else each.name) for each in agent.agents)

    def _as_tool(self, name: str) -> ToolSpec:
        info = describe(self._agents[name]) if name in self._agents else self._others.get(name, AgentInfo(name))
        schema = dict(info.input_schema or {"type": "string"})
        shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        parameters = {"type": "object", "properties": {"input": schema}, "required": ["input"]} | shared
        return ToolSpec(name, info.description or f"Give a task to the agent {name}.", parameters)

    def handoffs(self, agent: AnyAgent) -> tuple[ToolSpec, ...]:
        parameters = {"type": "object", "properties": {"context": _CONTEXT}}
        return tuple(
            ToolSpec(
                TRANSFER + each.name, f"Hand the conversation to {each.name}. {each.description}".strip(), parameters
            )
            for each in self._takers(agent)
        )

    def gatekeepers(self, agent: AnyAgent) -> list[Plugin]:
        return [_Acceptance(each) for each in self._takers(agent) if each.accepts is not None]

    def _takers(self, agent: AnyAgent) -> list[AnyAgent]:
        names = [each if isinstance(each, str) else each.name for each in agent.handoffs]
        for name in names:
            if name not in self._agents or not self._agents[name].needs_model:
                raise SetupError(
                    f"Agent {agent.name!r} can hand off only to a model agent of its app, not to {name!r}."
                )
        return [self._agents[name] for name in names]


def describe(agent: AnyAgent) -> AgentInfo:
    return AgentInfo(
        agent.name,
        agent.description,
        agent.models,
        tuple(agent.own_tools),
        agent.toolbox_names,
        input_schema=agent.takes.schema,
        output_schema=agent.gives.schema,
        version=agent.version,
        tags=tuple(agent.tags),
        capabilities=tuple(agent.capabilities),
        requires=tuple(agent.requires),
        topics=tuple(agent.topics),
        structure=structure_of(agent),
        checks_input=any(plugin.has("run_start") for plugin in agent.all_plugins),
    )


class _Acceptance(Plugin):
    def __init__(self, taker: AnyAgent) -> None:
        self._taker = taker
        self.name = f"{taker.name}.accepts"

    async def before_tool(self, ctx: ToolRequest[Any]) -> Deny | None:
        if ctx.tool != TRANSFER + self._taker.name or self._taker.accepts is None:
            return None
        answer = await call(self._taker.accepts, ctx)
        if answer is True or answer is None:
            return None
        return Deny(f"{self._taker.name} does not take it. {answer or ''}".strip())
