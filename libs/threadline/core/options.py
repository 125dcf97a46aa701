"""What one run may ask for besides its input."""

from typing import Any, Literal

from threadline.core.messages import Media, Message, ToolSchema
from threadline.core.spending import Budget
from threadline.core.steps import Fetch, Kind, ToolOutput, Value
from threadline.core.values import Failure, Record

Policy = Literal["queue", "steer", "interrupt", "reject"]
"""What becomes of a message to a busy thread."""


class UseTool(Kind, frozen=True, tag="call_tool"):
    """Call one of the agent's tools, with the run's input as its arguments."""

    tool: str


class Complete(Kind, frozen=True, tag="complete"):
    """Call the model without offering it tools."""


class SetHistory(Kind, frozen=True, tag="set_history"):
    messages: tuple[Message, ...]


Action = UseTool | Complete | Fetch | SetHistory


class Deed(Record, frozen=True):
    """A side effect of a fork's source. With no `result` or `error`, how it ended is unknown."""

    step: str
    result: ToolOutput | Value | None = None
    error: Failure | None = None


class Guard(Record, frozen=True):
    """What keeps a fork, and the children that it starts, from acting on the world again."""

    done: dict[str, tuple[Deed, ...]] = {}
    """By the digest of the call."""
    allow_effects: bool = False
    """Whether new side effects may happen without a person's approval."""


class Parent(Record, frozen=True):
    """The step that a child run reports to. `depth` is 1 for a child of the root."""

    agent: str
    thread: str
    run: str
    step: str
    depth: int = 1
    guard: Guard | None = None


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
    client_tools: tuple[ToolSchema, ...] = ()
    """Offered beside the agent's own. A call to one waits until the run's caller gives its result."""

    @property
    def is_spoken(self) -> bool:
        """Whether the run's input joins the conversation."""
        return self.action is None or isinstance(self.action, Complete)


NO_OPTIONS = Options()
