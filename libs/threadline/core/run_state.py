"""What the fold keeps of one run, and of each of its steps."""

from typing import Any, Literal

from msgspec import Struct, field

from threadline.core.events import Conflict
from threadline.core.messages import NO_USAGE, Prompt, ToolCall, Usage
from threadline.core.options import NO_OPTIONS, Options
from threadline.core.steps import Ask, Effect, Exchange, Patch, Question, Reason, Result
from threadline.core.values import Failure

RUN_END = "run_end"
"""The step in which hooks see how a run is about to end."""

STOP_ALARM, TIMEOUT_ALARM = "run/stop", "run/timeout"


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
    """The last text that its model wrote."""
    calls: list[ToolCall] = []
    """Those of its last reply, until their results have joined the conversation."""
    replied_at: int = 0
    reminders: list[str] = []
    """For its next request."""
    unmerged: dict[str, Patch] = {}
    repairs: int = 0
    overflows: int = 0
    mended: int = 0
    """The last turn whose flaw has been dealt with, by a repair or a smaller window."""
    more_tokens: int = 0
    more_cost: float = 0.0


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
    leader: str | None = None
    conflicts: tuple[Conflict, ...] = ()
    turn: int = 0
    """How many model calls have begun. Call n is step `n`, and the tool calls in its reply are `n.1`, `n.2`..."""
    steps: dict[str, Step] = {}
    """Those of the present turn. What earlier turns came to is in the conversation."""
    progress: Progress = field(default_factory=Progress)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def is_over(self) -> bool:
        """Whether it has ended, or only its last hooks are left."""
        return self.has_ended or RUN_END in self.steps

    @property
    def is_idle(self) -> bool:
        """Whether it goes on, and waits for no step."""
        return self.state == "running" and not any(step.is_open for step in self.steps.values())

    @property
    def asks(self) -> list[tuple[Step, Ask]]:
        """The questions that a person has yet to answer."""
        return [(step, step.effect) for step in self.steps.values() if isinstance(step.effect, Ask) and step.is_open]

    def asking(self, reason: Reason) -> Step | None:
        return next((step for step, ask in self.asks if ask.reason == reason), None)

    @property
    def is_parked(self) -> bool:
        return self.asking("parked") is not None
