"""Choosing events and spans by agent, type and time."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from fnmatch import fnmatchcase
from typing import Self, get_args

from threadline.core.events import Event
from threadline.core.steps import Effect
from threadline.errors import SetupError

EVENT_TYPES = [each.__struct_config__.tag for each in get_args(Event)]
SPAN_KINDS = ["run", *(each.__struct_config__.tag for each in get_args(Effect))]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True)
class Filter:
    agents: frozenset[str]
    types: frozenset[str]
    since: float
    until: float

    @classmethod
    def parse(
        cls, agents: Sequence[str], types: Sequence[str], known: Sequence[str], since: str | None, until: str | None
    ) -> Self:
        now = datetime.now()
        first = -math.inf if since is None else moment("--since", since, now)
        last = math.inf if until is None else moment("--until", until, now)
        if first > last:
            raise SetupError("--since is later than --until, so nothing lies between them.")
        patterns = [pattern.strip() for each in types for pattern in each.split(",")]
        return cls(frozenset(agents), frozenset(t for each in patterns for t in _matches(each, known)), first, last)

    def passes(self, agents: Collection[str], type: str, start: float, end: float) -> bool:
        return (
            (not self.agents or not self.agents.isdisjoint(agents))
            and (not self.types or type in self.types)
            and (self.since <= end and start <= self.until)
        )


def moment(option: str, text: str, now: datetime) -> float:
    """A time without a zone is local."""
    if ago := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])", text):
        return now.timestamp() - float(ago[1]) * _SECONDS[ago[2]]
    with suppress(ValueError, OverflowError, OSError):
        if re.match("[0-9]{1,2}:", text):
            return datetime.combine(now, time.fromisoformat(f"0{text}" if text[1] == ":" else text)).timestamp()
        return datetime.fromisoformat(text).timestamp()
    raise SetupError(f"{option} takes a time ago (90s, 10m, 2h, 7d), today's 14:30, or a date: 2030-01-31T14:30.")


def _matches(pattern: str, known: Sequence[str]) -> list[str]:
    if found := [each for each in known if fnmatchcase(each, pattern) or each.startswith(f"{pattern}.")]:
        return found
    raise SetupError(f"--type {pattern!r} matches none of: {', '.join(sorted(known))}.")
