"""What one run may ask for besides its input."""

import math
from typing import Any, Literal

from threadline.core.messages import Media, Message
from threadline.core.steps import Fetch, Kind
from threadline.core.values import Record

Policy = Literal["queue", "steer", "interrupt", "reject"]
"""What becomes of a message to a busy thread."""


class Budget(Record, frozen=True):
    """The most that one run may spend on model calls: tokens in and out, US dollars, or both."""

    tokens: int | None = None
    cost: float | None = None
    on_exhausted: Literal["fail", "wait"] = "fail"
    """`wait` asks a person for a top-up."""

    def __post_init__(self) -> None:
        if flaw := flaw_in_amounts(self.tokens, self.cost):
            raise ValueError(f"A budget {flaw}")
        if self.on_exhausted not in ("fail", "wait"):
            raise ValueError('A budget\'s on_exhausted is "fail" or "wait"')


def flaw_in_amounts(tokens: object, cost: object) -> str | None:
    if tokens is None and cost is None:
        return "needs tokens, cost or both"
    if tokens is not None and (type(tokens) is not int or not 0 < tokens < 2**53):
        return "takes a whole number of tokens, above 0"
    if cost is not None and (isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 < cost < math.inf):
        return "takes a cost in US dollars, above 0"
    return None


class UseTool(Kind, frozen=True, tag="call_tool"):
    """Call one of the agent's tools, with the run's input as its arguments."""

    tool: str


class Complete(Kind, frozen=True, tag="complete"):
    """Call the model without offering it tools."""


class SetHistory(Kind, frozen=True, tag="set_history"):
    messages: tuple[Message, ...]


Action = UseTool | Complete | Fetch | SetHistory


class Options(Record, frozen=True):
    attachments: tuple[Media, ...] = ()
    """Images and documents, which follow the input in the user's message."""
    model: str | None = None
    """In place of the agent's model and its fallbacks."""
    params: dict[str, Any] = {}
    """Merged over the agent's."""
    output_schema: dict[str, Any] | None = None
    """In place of the agent's output type."""
    action: Action | None = None
    """One thing to do in place of the loop."""
    on_busy: Policy | None = None
    """In place of the agent's policy."""
    budget: Budget | None = None
    """Where the agent has one too, the lower limit holds."""
    timeout: float | None = None
    """Seconds from its start after which the run fails."""
    state: dict[str, Any] = {}
    """Keys of the thread's state to set as the run starts."""

    @property
    def is_spoken(self) -> bool:
        """Whether the run's input joins the conversation."""
        return self.action is None or isinstance(self.action, Complete)


NO_OPTIONS = Options()
