"""Users' own tables, which the projector keeps from the log. docs/projections.md is the guide."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from threadline.core.events import Event, type_of
from threadline.core.thread import Address
from threadline.errors import SetupError

if TYPE_CHECKING:
    from psycopg import AsyncConnection

MAX_NAME_CHARACTERS = 40


@dataclass(frozen=True, slots=True)
class LoggedEvent:
    """An event, with the thread that it happened on."""

    tenant: str
    thread: str
    agent: str | None
    id: int
    """Its position in its thread."""
    at: float
    """Seconds since the Unix epoch."""
    data: Event
    inherited: bool
    """Whether it is a fork's copy of what happened in another thread."""

    @property
    def type(self) -> str:
        return type_of(self.data)


Apply = Callable[[LoggedEvent, "AsyncConnection[Any]"], Awaitable[None]]
Erase = Callable[[Address, "AsyncConnection[Any]"], Awaitable[None]]


class Projection:
    def __init__(self, name: str, tables: str, apply: Apply) -> None:
        if not isinstance(name, str) or not re.fullmatch(f"[a-z][a-z0-9_]{{0,{MAX_NAME_CHARACTERS - 1}}}", name):
            raise SetupError(
                f"The name of a projection becomes part of its schema's, so {name!r} must be a lower-case letter and "
                f"up to {MAX_NAME_CHARACTERS - 1} more, or digits or '_'."
            )
        _check(apply, "event")
        self.name = name
        self.tables = tables
        self.apply = apply
        self.erase: Erase | None = None

    def on_erase(self, erase: Erase) -> Erase:
        """Called for each erased thread, before its rows leave the tables that have `tenant` and `thread`."""
        _check(erase, "erased")
        self.erase = erase
        return erase


def projection(tables: str = "", *, name: str | None = None) -> Callable[[Apply], Projection]:
    """Make an async function of an event and a connection into a projection. `tables` is SQL that creates its own."""
    if not isinstance(tables, str) or not tables.strip():
        raise SetupError('A projection needs the SQL that creates its tables: @projection("create table ...").')
    return lambda apply: Projection(getattr(apply, "__name__", "") if name is None else name, tables, apply)


def _check(function: Callable[..., object], first: str) -> None:
    if inspect.iscoroutinefunction(function):
        try:
            inspect.signature(function).bind(None, None)
        except TypeError:
            pass
        else:
            return
    name = getattr(function, "__name__", "function")
    raise SetupError(f"Write this function of a projection as `async def {name}({first}, db)`.")
