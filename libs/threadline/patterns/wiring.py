"""A graph as data, and everything that can be found wrong with it before it runs."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from threadline.boundaries import Boundary
from threadline.composition.fitting import fits
from threadline.composition.parts import Part, Partlike, gives_of, label_of, takes_of
from threadline.config.files import suggest
from threadline.core.values import check_name
from threadline.errors import InvalidError, SetupError
from threadline.patterns.conditions import When
from threadline.patterns.pattern import Known, found, members, unfit_for


@dataclass(frozen=True)
class Connection:
    source: str
    target: str
    _: KW_ONLY
    when: Callable[[Any], object] | None = None
    """A `When`, or a function of the source's output. It is called again on replay, so it must depend on that alone."""
    otherwise: bool = False
    """Whether it is taken only if no `when` from the same source is true."""

    @property
    def label(self) -> str:
        if self.when is None:
            return "otherwise" if self.otherwise else ""
        name = getattr(self.when, "__name__", "<lambda>")
        return str(self.when) if isinstance(self.when, When) else "if" if name == "<lambda>" else name


class WiringError(SetupError):
    def __init__(self, problem: str, *place: str | int) -> None:
        super().__init__(f"graph: {problem}")
        self.place = place
        """Which argument is wrong, and where in it, so that a config file's line can be named."""


class Wiring:
    def __init__(
        self,
        nodes: Mapping[str, Partlike] | Sequence[Partlike],
        connections: Sequence[Connection | tuple[str, str]],
        result: str | Sequence[str],
    ) -> None:
        self.nodes = _by_node(nodes)
        self.sources: dict[str, list[str]] = {node: [] for node in self.nodes}
        self.leaving: dict[str, list[Connection]] = {node: [] for node in self.nodes}
        self.connections = [self._connect(each, ("connections", index)) for index, each in enumerate(connections)]
        self._refuse_cycles()
        self.starts = [node for node in self.nodes if not self.sources[node]]
        self.ends = [node for node in self.nodes if not self.leaving[node]]
        self.result = [result] if isinstance(result, str) else list(result) or self.ends * (len(self.ends) == 1)
        for node in self.result:
            self._check_node(node, ("result",))

    def taken(self, node: str, output: Any) -> list[str]:
        """The nodes that this output goes on to."""
        chosen = [each.target for each in self.leaving[node] if each.when is not None and each.when(output)]
        others = (each for each in self.leaving[node] if each.when is None)
        return chosen + [each.target for each in others if not (each.otherwise and chosen)]

    def misfits(self, known: Known) -> Iterable[str | None]:
        for node, sources in self.sources.items():
            if len(sources) == 1:
                yield unfit_for(self.nodes[sources[0]], self.nodes[node], known)
            elif sources:
                yield from self._join_misfits(node, takes_of(found(self.nodes[node], known)).schema, known)
        for each in self.connections:
            if isinstance(each.when, When):
                yield _lacks(each.source, gives_of(found(self.nodes[each.source], known)).schema, each.when.path)

    def _join_misfits(self, node: str, schema: dict[str, Any], known: Known) -> Iterable[str | None]:
        sources, wanted = self.sources[node], _followed(schema, schema)
        given = f"{node} is given a dict with the keys {', '.join(sources)}"
        if wanted.get("type", "object") != "object":
            yield f"{given}, and its input is of another type."
        for key in wanted.get("required", ()):
            if key not in sources:
                yield f"{given}, and needs {key!r}."
        for source in sources:
            part = wanted.get("properties", {}).get(source, wanted.get("additionalProperties", {}))
            if part is False:
                yield f"{given}, and does not take {source!r}."
            elif isinstance(part, dict):
                whole = Boundary(part | {"$defs": schema.get("$defs", {})})
                if part and (problem := fits(gives_of(found(self.nodes[source], known)), whole)):
                    yield f"{node} cannot take the output of {source}: {problem}. Change one of the types."

    def _connect(self, given: Connection | tuple[str, str], place: tuple[str, int]) -> Connection:
        each = Connection(*given) if isinstance(given, tuple | list) and len(given) == 2 else given
        if not isinstance(each, Connection):
            raise WiringError('each connection must be a Connection, or a pair such as ("draft", "edit").', *place)
        self._check_node(each.source, place)
        self._check_node(each.target, place)
        if each.source in self.sources[each.target]:
            raise WiringError(f"{each.source} is connected to {each.target} twice. Keep one.", *place)
        if each.when is not None and (not callable(each.when) or inspect.iscoroutinefunction(each.when)):
            raise WiringError("`when` must be a When, or a plain function of the source's output.", *place)
        if each.when is not None and each.otherwise:
            raise WiringError("a connection has both `when` and `otherwise`. Keep one.", *place)
        self.sources[each.target].append(each.source)
        self.leaving[each.source].append(each)
        return each

    def _check_node(self, node: object, place: tuple[str | int, ...]) -> None:
        if not isinstance(node, str):
            raise WiringError(f"name a node with a string, not with {type(node).__name__}.", *place)
        if node not in self.nodes:
            raise WiringError(f"there is no node {node!r}. {suggest(node, self.nodes)}", *place)

    def _refuse_cycles(self) -> None:
        try:
            TopologicalSorter(self.sources).prepare()
        except CycleError as error:
            cycle = error.args[1]
            steps = set(pairwise(cycle))
            last = max(index for index, each in enumerate(self.connections) if (each.source, each.target) in steps)
            problem = f"{' -> '.join(cycle)} is a cycle. Remove a connection, or write the loop as a workflow."
            raise WiringError(problem, "connections", last) from None


def _by_node(nodes: Mapping[str, Partlike] | Sequence[Partlike]) -> dict[str, Part]:
    agents = members("graph", "nodes", [*nodes.values()] if isinstance(nodes, Mapping) else nodes)
    names = list(nodes) if isinstance(nodes, Mapping) else list(map(label_of, agents))
    for name in names:
        try:
            check_name("name of a node", name)
        except InvalidError as error:
            raise WiringError(str(error), "nodes") from None
        if names.count(name) > 1:
            raise WiringError(f"two nodes are called {name!r}. Give each its own name, in a mapping.", "nodes")
    return dict(zip(names, agents, strict=True))


def _followed(part: Any, schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(part, dict) and "$ref" in part:
        part = schema.get("$defs", {}).get(part["$ref"].removeprefix("#/$defs/"))
    return part if isinstance(part, dict) else {}


def _lacks(node: str, schema: dict[str, Any], path: list[str]) -> str | None:
    """A misspelt field would otherwise count as absent, and its branch would be skipped without a word."""
    part = _followed(schema, schema)
    for key in path:
        if isinstance(part.get("type"), str) and part["type"] != "object":
            return f"a condition reads {key!r}, and {node} gives no object there. Give it an `output` with that field."
        fields = part.get("properties", {})
        if fields and key not in fields and not part.get("additionalProperties"):
            return f"a condition reads {key!r}, which the output of {node} lacks. {suggest(key, fields)}"
        part = _followed(fields.get(key), schema)
    return None
