"""What may be composed: an agent, its name, or a plain function."""

from collections.abc import Callable, Mapping
from typing import Any

from threadline.boundaries import ANYTHING, Boundary
from threadline.composition.fitting import fits
from threadline.core.values import check_name
from threadline.errors import InvalidError, SetupError
from threadline.runnable import Runnable, function
from threadline.tools import Tool

Part = Runnable[Any, Any] | str
Partlike = Runnable[Any, Any] | str | Callable[..., Any]


def as_part(given: Partlike) -> Part:
    if isinstance(given, Runnable):
        return given
    if isinstance(given, str):
        try:
            check_name("agent's name", given)
        except InvalidError as error:
            raise SetupError(str(error)) from None
        return given
    if isinstance(given, Tool):  # As a plain function it would run with no approval and no ticket.
        raise SetupError(f"The tool {given.name} cannot be composed. Call it with ctx.tool in a @workflow.")
    if not callable(given):
        raise SetupError(f"Only agents, their names and functions can be composed, not {given!r:.100}.")
    return function(given)


def label_of(part: Part) -> str:
    return part if isinstance(part, str) else part.label


def takes_of(part: Part) -> Boundary:
    return ANYTHING if isinstance(part, str) else part.takes


def gives_of(part: Part) -> Boundary:
    return ANYTHING if isinstance(part, str) else part.gives


def check_fit(giver: str, gives: Boundary, taker: str, takes: Boundary) -> None:
    if flaw := fits(gives, takes):
        raise SetupError(
            f"{giver} gives {_shown(gives)} and {taker} takes {_shown(takes)}: {flaw}. "
            "Change one of the types, or put a .map(...) between them."
        )


def _shown(boundary: Boundary) -> str:
    kind = boundary.kind
    if isinstance(kind, Mapping):
        return str(kind.get("title", "a JSON Schema"))
    return kind.__name__ if isinstance(kind, type) else str(kind)
