"""What can be told only of a project's agents together: that the names in them exist, fit, and do not go in circles."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from threadline.agents import Agent
from threadline.composition.parts import Part, label_of
from threadline.config.document import Document, Place
from threadline.config.files import suggest
from threadline.errors import SetupError
from threadline.patterns.pattern import Pattern
from threadline.runnable import Runnable
from threadline.workflows.declaration import Workflow

AnyAgent = Agent[Any, Any]

_NAMING_KEYS = ("agents", "handoffs", "sequence", "fan_out", "fan_in", "generator", "evaluator", "nodes")


class Flaw(NamedTuple):
    agent: str
    name: str
    """The name in it that is at fault, or else its own."""
    text: str


def flaws_in(agents: Mapping[str, AnyAgent], external: Collection[str] = ()) -> Iterator[Flaw]:
    for name, agent in agents.items():
        for other, text in (*_bad_names(agent, agents, external), *_bad_types(agent, agents)):
            yield Flaw(name, other, f"Agent {name!r}: {text}")
    try:
        TopologicalSorter({name: list(map(label_of, _always_calls(agent))) for name, agent in agents.items()}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        mend = "Remove one of the calls, or use a handoff, or a workflow whose code says when to stop."
        yield Flaw(cycle[-2], cycle[-1], f"These agents call each other in a cycle: {' -> '.join(cycle)}. {mend}")


def asks_a_model(agent: AnyAgent) -> bool:
    return any(pattern.needs_model for pattern in _patterns_in(agent))


def place_of(flaw: Flaw, document: Document) -> Place:
    for key in _NAMING_KEYS:
        place = ("agents", flaw.agent, key)
        written = document.get(place)
        within = range(len(written)) if isinstance(written, list) else document.keys(place)
        for each in (place, *((*place, item) for item in within)):
            if document.get(each) == flaw.name:
                return each
    return ("agents", flaw.agent)


def _bad_names(agent: AnyAgent, agents: Mapping[str, AnyAgent], external: Collection[str]) -> Iterator[tuple[str, str]]:
    for name in map(label_of, agent.reaches()):
        if name not in agents and name not in external:
            others = [each for each in (*agents, *external) if each != agent.name]
            guess = f" {suggest(name, others)}" if others else ""
            yield name, f"there is no agent {name!r}.{guess} If another app deploys it, list it in `external_agents`."
    for name in map(label_of, agent.handoffs):
        if name not in agents or not agents[name].needs_model or name == agent.name:
            yield name, f"it can hand off only to another model agent of its project, not to {name!r}."


def _bad_types(agent: AnyAgent, agents: Mapping[str, AnyAgent]) -> Iterator[tuple[str, str]]:
    for pattern in _patterns_in(agent):
        try:
            pattern.check_types(agents)
        except SetupError as error:
            yield agent.name, str(error)


def _always_calls(agent: AnyAgent) -> Iterator[Part]:
    """A handoff may come back, and a workflow's own code decides how deep it goes."""
    yield from agent.agents
    if isinstance(agent, Workflow) and agent.body is not None:
        yield from agent.body.reaches()


def _patterns_in(whole: Runnable[Any, Any]) -> Iterator[Pattern[Any, Any]]:
    for part in whole.parts:
        if not isinstance(part, str) and part.inline is not None:
            yield from [part] if isinstance(part, Pattern) else ()
            yield from _patterns_in(part)
