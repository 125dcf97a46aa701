"""How a commit of an older format becomes one of today's. Every reader of commits comes through here.

The log is never rewritten. A commit is upgraded each time it is read, and keeps the `format` that it was written in.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from threadline.core.values import encode
from threadline.errors import DamagedError

THREAD = "thread"

Json = dict[str, Any]


class Upgrade(NamedTuple):
    """From one format to the next. An event's id is its position, so each event becomes exactly one."""

    event: Callable[[Json], Json] = dict
    header: Callable[[Json], Json] = dict


UPGRADES: dict[tuple[str, int], Upgrade] = {}
"""By `THREAD` or a kind of journal, and the format that is left behind. docs/data.md says how to add one."""


def upgraded(data: bytes, kind: str, written: int, newest: int) -> bytes:
    """A commit, or the list of events in a commit's blob."""
    steps = []
    for format in range(written, newest):
        if (kind, format) not in UPGRADES:
            raise DamagedError(f"A commit in the log is malformed: there has been no format {format}.")
        steps.append(UPGRADES[kind, format])
    try:
        value = msgspec.json.decode(data)
        for step in steps:
            if isinstance(value, list):
                value = list(map(step.event, value))
            else:
                value = step.header(value | {"events": list(map(step.event, value.get("events", ())))})
        return encode(value)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, msgspec.DecodeError) as error:
        raise DamagedError(f"A commit in the log is malformed for format {written}: {error!r:.200}.") from None
