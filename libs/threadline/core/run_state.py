"""What the fold keeps of one run, and of each of its steps."""

from typing import Any, Literal

from msgspec import Struct, field

from threadline.core.events import Conflict
from threadline.core.messages import NO_USAGE, Prompt, Text, ToolCall, ToolResult, Usage
from threadline.core.options import NO_OPTIONS, Options, Parent
from threadline.core.spending import Share
from threadline.core.steps import (
    Ask,
    AwaitSignal,
    Effect,
    Exchange,
    HandOff,
    Patch,
    Question,
    Reason,
    Result,
    ToolOutput,
)
from threadline.core.values import Failure, Record

RUN_END = "run_end"
"""The step in which hooks see how a run is about to end."""

DORMANT = "dormant/"
"""Begins the id of the pause that holds a run which was imported or restored."""

STOP_ALARM, TIMEOUT_ALARM = "run/stop", "run/timeout"


CANCELLED = "cancelled"


class Measured(Record, frozen=True):
    """The prompt and the messages from `since` up to `until` hold at most this many tokens, by a provider's count."""

    since: int
    until: int
    tokens: int


class Step(Struct, omit_defaults=True):
    id: str
    effect: Effect | None
    """None for a call that was skipped or supplied."""
    state: Literal["running", "lost", "suspended", "held", "completed", "failed"]
    since: float
    """No executor had begun this attempt before this time."""
    attempt: int = 1
    result: Result | None = None
    error: Failure | None = None
    waiting_for: str | None = None
    stalled_at: float | None = None
    due: float | None = None
    question: Question | None = None
    exchanges: tuple[Exchange, ...] = ()
    """What its tool has asked so far, and been told."""
    has_acted: bool = False
    """Whether it began something that is not safe to repeat."""

    @property
    def is_open(self) -> bool:
        return self.state != "completed" and self.state != "failed"


class Progress(Struct, omit_defaults=True):
    """What a run needs only until it ends."""

    started_at: float = 0.0
    alarms: dict[str, float] = {}
    is_held: bool = False
    """Whether its input has yet to pass its hooks."""
    first_message: int = 0
    asked_at: int = 0
    """Where its input is in the conversation."""
    overtakes: Literal["to_join", "to_answer"] | None = None
    followers: list[str] = []
    prompt: Prompt | None = None
    """That of its last model call."""
    recalled: str = ""
    said: str = ""
    """The last text that its model wrote, and the budget did not cut."""
    calls: list[ToolCall] = []
    """Those of its last reply, until their results have joined the conversation."""
    replied_at: int = 0
    reminders: list[str] = []
    """For its next request."""
    unmerged: dict[str, Patch] = {}
    replies: int = 0
    """How many of its model calls were answered. One that was refused, as too long or too dear, takes a turn too."""
    repairs: int = 0
    overflows: int = 0
    mended: int = 0
    """The last turn whose flaw has been dealt with, by a repair or a smaller window."""
    more_tokens: int = 0
    more_cost: float = 0.0
    reserved: dict[str, Share] = {}
    has_acted: bool = False
    children: dict[str, None] = {}
    """The steps whose child has yet to say what it spent."""
    handoffs: list[int] = []
    """The turns that ended in one."""
    signals: list[tuple[str, Any]] = []
    """The name and value of each that no step has taken yet, as they came."""
    begun: int = 0
    finished: list[str] = []
    """A workflow's own steps: how many have begun, and the order in which they ended."""


class RunState(Struct, omit_defaults=True):
    id: str
    fingerprint: str
    input: Any
    user: str | None
    metadata: dict[str, Any]
    options: Options = NO_OPTIONS
    state: Literal["queued", "running", "completed", "failed", "cancelled"] = "queued"
    output: Any = None
    stop_reason: str | None = None
    error: Failure | None = None
    usage: Usage = NO_USAGE
    parent: Parent | None = None
    traceparent: str | None = None
    leader: str | None = None
    answered_by: str | None = None
    statuses: dict[str, str] = {}
    signalled: dict[str, None] = {}
    conflicts: tuple[Conflict, ...] = ()
    turn: int = 0
    """How many model calls have begun. Call n is step `n`, and the tool calls in its reply are `n.1`, `n.2`..."""
    steps: dict[str, Step] = {}
    """Those of the present turn. What earlier turns came to is in the conversation."""
    open: dict[str, None] = {}
    """The ids of those that have not ended."""
    own: dict[str, None] = {}
    """The same without those that only await a child, so that a turn costs no more beside a thousand of them."""
    progress: Progress = field(default_factory=Progress)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def is_over(self) -> bool:
        """Whether it has ended, or only its last hooks are left."""
        return self.has_ended or RUN_END in self.steps

    @property
    def open_steps(self) -> list[Step]:
        return [self.steps[id] for id in self.open]

    @property
    def own_steps(self) -> list[Step]:
        return [self.steps[id] for id in self.own] if self.own else []

    @property
    def is_idle(self) -> bool:
        """Whether it goes on, and waits for no step."""
        return self.state == "running" and not self.open

    @property
    def asks(self) -> list[tuple[Step, Ask]]:
        """The questions that a person has yet to answer."""
        return [(step, step.effect) for step in self.own_steps if type(step.effect) is Ask] if self.own else []

    def asking(self, reason: Reason) -> Step | None:
        """Its own question of this kind, and not a child's."""
        for step, ask in self.asks:
            if ask.reason == reason and ask.origin is None:
                return step
        return None

    @property
    def waits_only_for_people(self) -> bool:
        asks = self.asks
        blocked = {step.id for step, _ in asks} | {ask.of for _, ask in asks if ask.origin is not None}
        return bool(asks) and all(step.id in blocked for step in self.open_steps if step.state == "running")

    @property
    def handoff(self) -> HandOff | None:
        """The one that this turn chose, until it takes effect."""
        if self.turn in self.progress.handoffs:
            return None
        return next((step.effect for step in self.steps.values() if isinstance(step.effect, HandOff)), None)

    @property
    def next_signal(self) -> tuple[Step, Any] | None:
        """The oldest signal that a step waits for, with the step that has waited longest for it."""
        if not self.progress.signals:
            return None
        takers = {step.effect.name: step for step in reversed(self.own_steps) if isinstance(step.effect, AwaitSignal)}
        return next(((takers[name], value) for name, value in self.progress.signals if name in takers), None)

    @property
    def dormancy(self) -> str | None:
        """The step that holds it, if it was imported or restored and nobody has resumed it."""
        return next((id for id in self.own if id.startswith(DORMANT)), None)

    @property
    def is_parked(self) -> bool:
        return self.asking("parked") is not None


def is_workflow_step(id: str) -> bool:
    """Whether a workflow's code asked for this step, where the run is a workflow's. Others have a `/` or a name."""
    return id[0].isdigit() and "/" not in id


def question_id(step: Step) -> str:
    return f"{step.id}/question/{step.attempt}"


def result_of(call: ToolCall, step: Step | None) -> ToolResult | None:
    if step is None or step.is_open:
        return None
    if isinstance(step.result, ToolOutput):
        return ToolResult(call.id, call.name, step.result.parts)
    return ToolResult(call.id, call.name, (Text(step.error.message if step.error else ""),), is_error=True)
