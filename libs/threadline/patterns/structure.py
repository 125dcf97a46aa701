"""An agent's parts and the arrows between them, as data, for whoever has to draw it without its code."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

from threadline.agents import Agent
from threadline.composition.parts import Part, label_of
from threadline.patterns.pattern import Arrow, Pattern
from threadline.runnable import Runnable
from threadline.store.registry import Edge, Node, Structure
from threadline.workflows.declaration import Workflow

# With these, a structure takes a small part of the one message that registers its agent.
MAX_NODES = 300
MAX_EDGES = 1000
MAX_DEPTH = 100
MAX_LABEL_CHARACTERS = 60

OPERATORS = ("then", "zip", "or_else", "cond")
"""The compositions that their arrows say all about."""

Id = TypeVar("Id")


class Ends(NamedTuple, Generic[Id]):
    """The boxes at which something begins and ends."""

    entries: list[Id]
    exits: list[Id]


def structure_of(agent: Agent[Any, Any]) -> Structure:
    body = agent.body if isinstance(agent, Workflow) else None
    if body is None:
        kind = "workflow" if isinstance(agent, Workflow) else "agent"
    else:
        kind = body.label if isinstance(body, Pattern) else "composition"
    outline = _Outline()
    try:
        if body is None:
            own = outline.add(Node("self", agent.name))
        else:
            own = outline.add(Node("start", "start"))
            inside = outline.inside(body, "", 0) if isinstance(body, Pattern) else outline.part(body, "", "", 0)
            outline.join(own.exits, inside.entries)
            outline.join(inside.exits, outline.add(Node("end", "end")).entries)
        called = (*agent.agents, *(agent.calls if isinstance(agent, Workflow) else ()))
        for others, how in ((called, "calls"), (agent.handoffs, "handoff")):
            for other in others:
                outline.join(own.exits, outline.part(other, "", "", 0).entries, kind=how)
    except OverflowError:
        return Structure(kind)
    return Structure(kind, tuple(outline.nodes), tuple(outline.edges))


def lay_out(
    flow: Runnable[Any, Any],
    stage: Callable[[str], Ends[Id]],
    part: Callable[[Part, str], Ends[Id]],
    join: Callable[[Sequence[Id], Sequence[Id], str], None],
) -> Ends[Id]:
    """Has each stage that it does itself drawn, then each part with its title, then each arrow with its label."""
    arrows = flow.arrows if isinstance(flow, Pattern) else _arrows_of(flow.label, len(flow.parts))
    titles = flow.titles if isinstance(flow, Pattern) and flow.titles else [""] * len(flow.parts)
    stages = dict.fromkeys(end for arrow in arrows for end in arrow[:2] if isinstance(end, str))
    places: dict[int | str, Ends[Id]] = {name: stage(name) for name in stages}
    for index, titled in enumerate(zip(flow.parts, titles, strict=True)):
        places[index] = part(*titled)
    whole = Ends[Id]([], [])
    for source, target, label in arrows:
        if source is not None and target is not None:
            join(places[source].exits, places[target].entries, label)
        elif target is not None:
            whole.entries.extend(places[target].entries)
        elif source is not None:
            whole.exits.extend(places[source].exits)
    return whole


class _Outline:
    """Raises `OverflowError` at any of the limits."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.edges: dict[Edge, None] = {}

    def add(self, node: Node) -> Ends[int]:
        if (index := len(self.nodes)) == MAX_NODES:
            raise OverflowError
        self.nodes.append(node)
        return Ends([index], [index])

    def join(self, sources: Sequence[int], targets: Sequence[int], label: str = "", kind: str = "then") -> None:
        self.edges |= {Edge(source, target, kind, _brief(label)): None for source in sources for target in targets}
        if len(self.edges) > MAX_EDGES:
            raise OverflowError

    def part(self, part: Part, title: str, within: str, depth: int) -> Ends[int]:
        if isinstance(part, str | Agent):
            return self.add(Node("agent", label_of(part), title, within))
        if not part.parts:
            return self.add(Node("function", _brief(part.label), title, within))
        if title:  # A graph reports on its node as a whole.
            return self.add(Node("stage", _brief(part.label), title, within))
        return self.inside(part, within if part.label in OPERATORS else _brief(part.label), depth + 1)

    def inside(self, flow: Runnable[Any, Any], within: str, depth: int) -> Ends[int]:
        if depth > MAX_DEPTH:
            raise OverflowError
        return lay_out(
            flow,
            lambda stage: self.add(Node("stage", stage, within=within)),
            lambda part, title: self.part(part, title, within, depth),
            self.join,
        )


def _arrows_of(label: str, parts: int) -> list[Arrow]:
    """For a composition. Any other flow is shown with its parts side by side."""
    indexes = range(parts)
    if label == "then":
        return [Arrow(*ends) for ends in pairwise([None, *indexes, None])]
    exits = [Arrow(index, None) for index in indexes]
    if label == "or_else":
        return [Arrow(None, 0), *(Arrow(*ends, "fails") for ends in pairwise(indexes)), *exits]
    if label == "cond" and parts == 2:
        return [Arrow(None, "cond"), Arrow("cond", 0, "yes"), Arrow("cond", 1, "no"), *exits]
    return [*(Arrow(None, index) for index in indexes), *exits]


def _brief(text: str) -> str:
    return text.encode(errors="replace").decode()[:MAX_LABEL_CHARACTERS]
