"""Finds permissions and guardrails that name a tool which is not there, and so guard nothing."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from threadline.agents import Agent
from threadline.composition.parts import label_of
from threadline.config.files import suggest
from threadline.core.loop.definition import ASK_HUMAN, TRANSFER
from threadline.plugins import Guardrail, Permissions
from threadline.toolboxes import Toolbox


def unmatched_guards(agents: Iterable[Agent]) -> Iterator[str]:
    """Only warnings, since a run may bring tools of its own. A guard that agents share need fit only one of them."""
    guarded: dict[Permissions | Guardrail, list[Agent]] = {}
    for agent in agents:
        for plugin in agent.all_plugins:
            if isinstance(plugin, Permissions | Guardrail):
                guarded.setdefault(plugin, []).append(agent)
    for guard, holders in guarded.items():
        known = [name for agent in holders for name in _tools_of(agent)]
        for pattern in guard.tool_patterns:
            if pattern == "*" or any(fnmatchcase(name, pattern) for name in known):
                continue
            text = f"Agent {holders[0].name!r}: {pattern!r} in {guard.label} matches none of its tools."
            if (guess := suggest(pattern, known)).endswith("?"):
                yield f"{text} {guess}"
            elif all(map(_knows_its_tools, holders)):
                yield text


def _tools_of(agent: Agent) -> Iterator[str]:
    yield from agent.own_tools
    yield from (name for each in agent.toolboxes if isinstance(each, Toolbox) for name in each.tools)
    yield from map(label_of, agent.agents)
    yield from (TRANSFER + label_of(each) for each in agent.handoffs)
    yield from [ASK_HUMAN.name] if agent.human_input else []


def _knows_its_tools(agent: Agent) -> bool:
    """Those of servers, skills, memory and other deployments are listed only as it runs."""
    return set(agent.toolbox_names) <= {each.name for each in agent.toolboxes if isinstance(each, Toolbox)}
