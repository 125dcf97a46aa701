"""Side by side, and one or the other."""

from collections.abc import Callable
from types import GenericAlias
from typing import Any, TypeVar, overload

from threadline.boundaries import Boundary
from threadline.composition.fitting import fits
from threadline.composition.parts import (
    Composition,
    Partlike,
    as_argument,
    as_part,
    as_type,
    check_fit,
    gives_of,
    label_of,
    one_of,
    pure_types,
    shared_input,
    takes_of,
)
from threadline.composition.pauses import check_count
from threadline.failures import InitializationError
from threadline.runnable import Flow, Runnable
from threadline.workflows.context import MAX_BRANCHES, WorkflowContext

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")


def zipped(first: Runnable[Any, Any], other: Partlike) -> Flow[Any, Any]:
    second = as_part(other)

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        return await ctx.gather(ctx.call(first, input), ctx.call(second, input))

    pair = GenericAlias(tuple, (as_type(first.gives), as_type(gives_of(second))))
    return Composition("zip", run, [first, second], input=shared_input(first, second), output=pair)


def zipped_with(first: Runnable[Any, Any], other: Partlike, join: Callable[[Any, Any], Any]) -> Flow[Any, Any]:
    both = zipped(first, other)
    left, right, gives = map(Boundary, pure_types("zip_with", join, 2))
    for part, takes in zip(both.parts, (left, right), strict=True):
        check_fit(label_of(part), gives_of(part), "the function of zip_with", takes)

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        a, b = await ctx.call(both, input)
        return join(as_argument(left, a), as_argument(right, b))

    return Composition("map", run, [both], output=gives.kind)


def each(part: Runnable[Any, Any], concurrency: int) -> Flow[Any, Any]:
    check_count("concurrency", concurrency, 1, MAX_BRANCHES)

    async def run(ctx: WorkflowContext, inputs: Any) -> Any:
        if not isinstance(inputs, list | tuple):
            raise InitializationError(f"each takes a list, not {type(inputs).__name__}.", code="invalid_input")
        return await ctx.map(part, inputs, concurrency=concurrency)

    takes, gives = (GenericAlias(list, as_type(side)) for side in (part.takes, part.gives))
    return Composition("each", run, [part], input=takes, output=gives)


@overload
def cond(test: Callable[[A], bool], yes: Runnable[A, B], no: Runnable[A, C]) -> Flow[A, B | C]: ...
@overload
def cond(test: Callable[[A], bool], yes: str | Callable[[A], Any], no: Partlike) -> Flow[A, Any]: ...
@overload
def cond(test: Callable[[A], bool], yes: Runnable[A, Any], no: str | Callable[[A], Any]) -> Flow[A, Any]: ...
def cond(test: Callable[[Any], bool], yes: Partlike, no: Partlike) -> Flow[Any, Any]:
    """The input goes to one or the other, as a pure function of it decides."""
    first, second = as_part(yes), as_part(no)
    takes = Boundary(pure_types("cond", test)[0])
    if takes.kind is Any:
        takes = Boundary(one_of(takes_of(first), takes_of(second)))
    for branch in (first, second):
        if fits(takes_of(branch), takes):  # A branch may take just one of the types that the test tells apart.
            check_fit("cond", takes, label_of(branch), takes_of(branch))

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        return await ctx.call(first if test(as_argument(takes, input)) else second, input)

    return Composition("cond", run, [first, second], input=takes.kind, output=one_of(gives_of(first), gives_of(second)))
