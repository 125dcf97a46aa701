"""What a hook is shown at each phase. Each class says which of its fields a hook may change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from threadline.core.messages import Message, ToolCall, ToolResult, ToolSchema, Usage
from threadline.core.values import Failure
from threadline.memory.reach import MemoryAccess, ReachesMemory
from threadline.replaying import REPLAYING

S = TypeVar("S", default=Any)


@dataclass(kw_only=True, slots=True)
class RunContext(ReachesMemory, Generic[S]):
    """At every phase, a hook may change `state`."""

    tenant: str
    thread: str
    run: str
    agent: str
    input: Any
    user: str | None
    metadata: Mapping[str, Any]
    state: S
    idempotency_key: str
    """The same if this phase of this run has to be done again, because its worker died before it was recorded."""
    turn: int
    """Counts the run's model calls from 1, except those that were refused. It is 0 before the first turn starts."""
    usage: Usage
    """The run's, so far."""
    elapsed: float
    """Seconds since the run started."""
    messages: Sequence[Message]
    """Those of this run."""
    handoff: Any = None
    """The context with which the thread was last handed from one agent to another."""
    reminders: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    """Numbers to record with what the hooks decided."""
    resources: Mapping[str, Any] = field(default_factory=dict)
    """The agent's and the plugin's own, by name."""
    memory_access: MemoryAccess | None = field(default=None, repr=False, compare=False)
    """The runtime's own. Use `memory`."""

    @property
    def is_replay(self) -> bool:
        """True in `threadline replay`, where a hook that writes somewhere should not."""
        return REPLAYING.get() is not None

    @property
    def rounds(self) -> list[list[tuple[ToolCall, ToolResult]]]:
        """For each reply of this run that called tools, its calls with their results."""
        return [
            list(zip(reply.calls, (part for part in results.parts if isinstance(part, ToolResult)), strict=True))
            for reply, results in pairwise(self.messages)
            if results.role == "tool"
        ]

    def remind(self, text: str) -> None:
        """Add a message for the model before its next call in this run."""
        self.reminders.append(text)


@dataclass(kw_only=True, slots=True)
class ModelRequest(RunContext[S]):
    """A hook may change any of these, for this one call. A tool that it takes away cannot be called in this turn."""

    model: str
    instruction: str
    tools: list[ToolSchema]
    params: dict[str, Any]


@dataclass(kw_only=True, slots=True)
class ModelResponse(RunContext[S]):
    """A hook may change `text`."""

    text: str
    calls: Sequence[ToolCall]
    model: str | None
    """The one that answered."""
    finish: str
    call_usage: Usage
    seconds: float


@dataclass(kw_only=True, slots=True)
class ToolRequest(RunContext[S]):
    """A hook may change `arguments`, unless a person has approved them. They have not been validated yet."""

    tool: str
    arguments: dict[str, Any]
    is_approved: bool


@dataclass(kw_only=True, slots=True)
class ToolResponse(RunContext[S]):
    """A hook may change `result` and `is_error`. The result is then that text alone."""

    tool: str
    arguments: Mapping[str, Any]
    result: str
    is_error: bool


@dataclass(kw_only=True, slots=True)
class TurnEnd(RunContext[S]):
    is_final: bool
    """Whether the model answered instead of calling tools."""


@dataclass(kw_only=True, slots=True)
class RunEnd(RunContext[S]):
    """A hook may change the `output` of a completed run, and the `message` of a failed one."""

    status: Literal["completed", "failed", "cancelled"]
    output: Any
    stop_reason: str | None
    error: Failure | None
    message: str | None
    """What the caller is told of `error`."""
