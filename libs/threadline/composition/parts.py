"""What may be composed, and the types of what is made of it."""

import inspect
import operator
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import reduce
from typing import Annotated, Any

from threadline.boundaries import ANYTHING, Boundary
from threadline.composition.fitting import fits
from threadline.core.values import check_name
from threadline.errors import InvalidError, SetupError
from threadline.failures import InitializationError
from threadline.runnable import Flow, Runnable, function, types_of
from threadline.tools import Tool
from threadline.workflows.context import WorkflowContext
from threadline.workflows.requests import checked

Part = Runnable[Any, Any] | str
Partlike = Runnable[Any, Any] | str | Callable[..., Any]


class _Declared(Boundary):
    def keep(self, what: str, value: Any) -> Any:
        return value


class Composition(Flow[Any, Any]):
    """A flow that only passes values between its parts. They check those values, so it does not do so again."""

    def __init__(
        self,
        label: str,
        run: Callable[[WorkflowContext, Any], Awaitable[Any]],
        parts: Sequence[Part],
        *,
        input: Any = ...,
        output: Any = ...,
    ) -> None:
        """By default it takes what its first part does, and gives what its last does."""
        super().__init__(label, run, parts, may_act=False)
        self.takes = _Declared(takes_of(parts[0]).kind if input is ... else input)
        self.gives = _Declared(gives_of(parts[-1]).kind if output is ... else output)


def as_part(given: Partlike) -> Part:
    if isinstance(given, Runnable):
        return given
    if isinstance(given, str):
        return as_name("agent's name", given)
    if isinstance(given, Tool):  # As a plain function it would run with no approval and no ticket.
        raise SetupError(f"The tool {given.name} cannot be composed. Call it with ctx.tool in a @workflow.")
    if not callable(given):
        raise SetupError(f"Only agents, their names and functions can be composed, not {given!r:.100}.")
    return function(given)


def as_name(what: str, name: str) -> str:
    try:
        check_name(what, name)
    except InvalidError as error:
        raise SetupError(str(error)) from None
    return name


def pure_types(what: str, work: Callable[..., Any], inputs: int = 1) -> tuple[Any, ...]:
    """`types_of` a function that runs as the workflow's own code."""
    if not callable(work) or inspect.iscoroutinefunction(work) or isinstance(work, Tool):
        raise SetupError(f"{what} takes a plain function that does no I/O, not {work!r:.100}. Do the rest with .then.")
    return types_of(work, inputs)


def as_argument(takes: Boundary, value: Any) -> Any:
    """For such a function: an agent that is known only by name gives JSON, where it may want a model."""
    if takes.kind is Any or type(value) is takes.kind:
        return value
    return checked(InitializationError, takes.load, "function's argument", value)


def label_of(part: Part) -> str:
    return part if isinstance(part, str) else part.label


def takes_of(part: Part) -> Boundary:
    return ANYTHING if isinstance(part, str) else part.takes


def gives_of(part: Part) -> Boundary:
    return ANYTHING if isinstance(part, str) else part.gives


def as_type(boundary: Boundary) -> Any:
    """Something that can stand inside a `list[...]`, as a JSON Schema cannot."""
    return _described(boundary.schema) if isinstance(boundary.kind, Mapping) else boundary.kind


def one_of(*boundaries: Boundary) -> Any:
    kinds = [each.kind for each in boundaries]
    if all(kind == kinds[0] for kind in kinds):
        return kinds[0]
    types = [type(None) if kind is None else kind for kind in map(as_type, boundaries)]
    return Any if Any in types else reduce(operator.or_, types)


def shared_input(first: Part, second: Part) -> Any:
    """The type of an input that both are given."""
    a, b = takes_of(first), takes_of(second)
    if a.kind is Any or b.kind is Any or a.kind == b.kind:
        return b.kind if a.kind is Any else a.kind
    if fits(a, b) and fits(b, a) and not (a.schema.get("type") == b.schema.get("type") == "object"):
        raise SetupError(
            f"{label_of(first)} takes {_shown(a)} and {label_of(second)} takes {_shown(b)}, but both are given the "
            "same input. Change one of the types."
        )
    # Loaded as either type, it would lose the fields that only the other has.
    return _described({"allOf": [a.schema, b.schema]})


def _described(schema: dict[str, Any]) -> Any:
    """Any value, shown as this schema. One with references cannot be moved inside another."""
    import pydantic

    return Any if "'$ref'" in repr(schema) else Annotated[Any, pydantic.WithJsonSchema(schema)]


def check_fit(giver: str, gives: Boundary, taker: str, takes: Boundary) -> None:
    if flaw := fits(gives, takes):
        raise SetupError(
            f"{giver} gives {_shown(gives)} and {taker} takes {_shown(takes)}: {flaw}. "
            "Change one of the types, or convert the value with a function."
        )


def _shown(boundary: Boundary) -> str:
    kind = boundary.kind
    if isinstance(kind, Mapping):
        return str(kind.get("title", "a JSON Schema"))
    return kind.__name__ if isinstance(kind, type) else str(kind)
