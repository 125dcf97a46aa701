"""One after another."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeVar, overload

from threadline.boundaries import Boundary
from threadline.composition.parts import (
    Composition,
    Part,
    Partlike,
    as_argument,
    as_part,
    check_fit,
    gives_of,
    label_of,
    pure_types,
    takes_of,
)
from threadline.errors import SetupError
from threadline.runnable import Flow, Runnable
from threadline.workflows.context import WorkflowContext

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")

_Untyped = str | Callable[..., Any]
"""One overload for any stages would also take the agents whose types do not match."""


class _Sequence(Composition):
    """Its parts join those of a sequence that it is put in, so brackets make no difference."""


@overload
def pipeline(a: Runnable[A, B], /) -> Flow[A, B]: ...
@overload
def pipeline(a: Runnable[A, B], b: Runnable[B, C], /) -> Flow[A, C]: ...
@overload
def pipeline(a: Runnable[A, B], b: Runnable[B, C], c: Runnable[C, D], /) -> Flow[A, D]: ...
@overload
def pipeline(a: Runnable[A, B], b: Runnable[B, C], c: Runnable[C, D], d: Runnable[D, E], /) -> Flow[A, E]: ...
@overload
def pipeline(a: _Untyped, /, *rest: Partlike) -> Flow[Any, Any]: ...
@overload
def pipeline(a: Partlike, b: _Untyped, /, *rest: Partlike) -> Flow[Any, Any]: ...
@overload
def pipeline(a: Partlike, b: Partlike, c: _Untyped, /, *rest: Partlike) -> Flow[Any, Any]: ...
@overload
def pipeline(a: Partlike, b: Partlike, c: Partlike, d: _Untyped, /) -> Flow[Any, Any]: ...
@overload
def pipeline(a: Partlike, b: Partlike, c: Partlike, d: Partlike, e: Partlike, /, *rest: Partlike) -> Flow[Any, Any]: ...
def pipeline(*stages: Partlike) -> Flow[Any, Any]:
    """Each is given the output of the one before."""
    parts: list[Part] = []
    for stage in map(as_part, stages):
        parts += stage.parts if isinstance(stage, _Sequence) else [stage]
    if not parts:
        raise SetupError("A pipeline needs at least one agent.")
    for first, second in pairwise(parts):
        check_fit(label_of(first), gives_of(first), label_of(second), takes_of(second))

    async def run(ctx: WorkflowContext, value: Any) -> Any:
        for part in parts:
            value = await ctx.call(part, value)
        return value

    return _Sequence("then", run, parts)


def mapped(part: Runnable[Any, Any], change: Callable[[Any], Any]) -> Flow[Any, Any]:
    takes, gives = pure_types("map", change)
    check_fit(part.label, part.gives, "the function of map", wanted := Boundary(takes))

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        return change(as_argument(wanted, await ctx.call(part, input)))

    return Composition("map", run, [part], output=gives)
