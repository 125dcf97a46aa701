"""What a hook may return. With None, the run goes on, with whatever the hook changed in its context."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Stop:
    """Complete the run now, with `reason` as its `stop_reason`. The output is by default the model's last text."""

    reason: str = "stopped"
    output: Any = None


@dataclass(frozen=True)
class Block:
    """Fail the run with the code `blocked`. What the hook was shown never joins the conversation."""

    reason: str


@dataclass(frozen=True)
class Retry:
    """Withhold a reply or refuse a call, and tell the model why, so that it does better."""

    reason: str


@dataclass(frozen=True)
class Deny:
    """Refuse a call. The model is told why."""

    reason: str = ""


@dataclass(frozen=True)
class Ask:
    """Have a person approve a call, within `timeout` seconds if that is given."""

    reason: str = ""
    timeout: float | None = None


@dataclass(frozen=True)
class Supply:
    """Give a call this result, without running its tool."""

    result: Any


Decision = Stop | Block | Retry | Deny | Ask | Supply
