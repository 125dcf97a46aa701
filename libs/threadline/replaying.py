"""What users' code meets when it runs against a record, and not for real."""

from collections.abc import Container
from contextvars import ContextVar
from dataclasses import dataclass

from threadline.errors import InvalidError


@dataclass
class Replaying:
    steps: Container[tuple[str, str]]
    """The run and id of each step in the record."""
    has_reached_out: bool = False


REPLAYING: ContextVar[Replaying | None] = ContextVar("replaying", default=None)


def reach_out(what: str) -> None:
    """Comes before a hook gets anything that lies outside its process."""
    if (replaying := REPLAYING.get()) is not None:
        replaying.has_reached_out = True
        raise InvalidError(f"A replay has no {what}.")
