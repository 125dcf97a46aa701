"""The facts that a thread records, and the commit that carries them. This file is the stored format."""

from typing import Any, Literal

import msgspec

from threadline.core.messages import Message, Prompt, Usage
from threadline.core.options import NO_OPTIONS, Guard, Options, Parent
from threadline.core.spending import NO_SHARE, Share
from threadline.core.steps import Effect, Patch, Question, Result, ToolOutput
from threadline.core.values import Failure, Record

FORMAT = 1
"""The newest version of the commit format that this code reads and writes. `formats` upgrades older ones."""

IMPORTING = 0
"""The lease on a thread that is being copied in. No inbox has this sequence, so no worker can take it over."""


class RunEvent(Record, frozen=True):
    run: str


class RunQueued(RunEvent, frozen=True, tag="run.queued"):
    input: Any
    fingerprint: str
    user: str | None = None
    metadata: dict[str, Any] = {}
    options: Options = NO_OPTIONS
    parent: Parent | None = None
    traceparent: str | None = None
    """Set if the run is traced. No decision reads it."""


class RunStarted(RunEvent, frozen=True, tag="run.started"):
    """The run's input joins the conversation, if its options say that it is spoken."""

    held: bool = False
    """Hooks see the input first. If it passes, it joins as an added message."""
    stop_at: float | None = None
    overtakes: Literal["to_join", "to_answer"] | None = None
    """It goes ahead of the run under way: to hand it the message, or to answer while that run waits for a person."""


class RunJoined(RunEvent, frozen=True, tag="run.joined"):
    """The run `leader` answers this one's message too, and both end alike."""

    leader: str


class RunCompleted(RunEvent, frozen=True, tag="run.completed"):
    output: Any
    stop_reason: str = "stop"
    note: str | None = None
    """As for a failed run, if this one was stopped before the model had answered."""


class RunFailed(RunEvent, frozen=True, tag="run.failed"):
    error: Failure
    note: str | None = None
    """The assistant's last message in the run. Without one, the next turn would find a request open, and act on it."""


class RunCancelled(RunEvent, frozen=True, tag="run.cancelled"):
    note: str | None = None
    """As for a failed run."""


class HandedOff(RunEvent, frozen=True, tag="thread.handed_off"):
    """From here on, `agent` answers in the thread. Who owns it does not change."""

    agent: str
    context: Any = None


class SignalReceived(RunEvent, frozen=True, tag="signal.received"):
    name: str
    value: Any = None
    id: str | None = None


class PromptSet(RunEvent, frozen=True, tag="prompt.set"):
    """Recorded before a model call whose prompt differs from the thread's last."""

    prompt: Prompt


class MessageAdded(RunEvent, frozen=True, tag="message.added"):
    """`reason` is `input` for one that was held, `repair`, `reminder`, or `prompt` for one of an MCP prompt."""

    message: Message
    reason: str


class HistorySet(RunEvent, frozen=True, tag="history.set"):
    """Replaces the conversation. The log keeps the old one."""

    messages: tuple[Message, ...]


class HistoryCompacted(RunEvent, frozen=True, tag="history.compacted"):
    """In requests, `message` stands for the messages from index `since` up to `until`. The conversation keeps them."""

    since: int
    until: int
    message: Message
    spared: int | None = None
    """A reply among them whose calls were still open. It stays in requests, with their results."""


class WindowSet(RunEvent, frozen=True, tag="window.set"):
    """A provider found a request too long, so requests to `model` are now fitted to this many tokens."""

    model: str
    tokens: int


class StateChanged(RunEvent, frozen=True, tag="state.changed"):
    """These patches, applied in order to `{}`, give the thread's state."""

    patch: Patch
    step: str | None = None


class Conflict(Record, frozen=True):
    """`step` changed `path`, which had changed since it read it."""

    step: str
    path: str
    found: Any = None
    wanted: Any = None
    applied: bool = True
    """False if the place was gone, so that the change could not be made."""


class StateConflicted(RunEvent, frozen=True, tag="state.conflicted"):
    conflict: Conflict


class StepEvent(RunEvent, frozen=True):
    step: str


class StepStarted(StepEvent, frozen=True, tag="step.started"):
    """The intent, committed before the first attempt at the effect."""

    effect: Effect


class StepSkipped(StepEvent, frozen=True, tag="step.skipped"):
    """A model asked for `tool`, which was never started."""

    tool: str
    error: Failure


class StepSupplied(StepEvent, frozen=True, tag="step.supplied"):
    """A model asked for `tool`, and a hook, a person or a fork's source gave the result in its place."""

    tool: str
    result: ToolOutput


class StepHeld(StepEvent, frozen=True, tag="step.held"):
    """What came of the step, before hooks have seen it. It is not for end users: they get the event that ends it."""

    result: Result | None = None
    error: Failure | None = None

    @property
    def outcome(self) -> Result | Failure:
        outcome = self.error or self.result
        assert outcome is not None
        return outcome


class StepSuspended(StepEvent, frozen=True, tag="step.suspended"):
    question: Question


class StepCompleted(StepEvent, frozen=True, tag="step.completed"):
    result: Result

    @property
    def outcome(self) -> Result | Failure:
        return self.result


class StepFailed(StepEvent, frozen=True, tag="step.failed"):
    error: Failure

    @property
    def outcome(self) -> Result | Failure:
        return self.error


class StepLost(StepEvent, frozen=True, tag="step.lost"):
    """The attempt may or may not have had its effect."""

    reason: str


class StepRetried(StepEvent, frozen=True, tag="step.retried"):
    attempt: int


class StepStalled(StepEvent, frozen=True, tag="step.stalled"):
    """No executor is there to take the step, and none had begun it at the time `checked`."""

    waiting_for: str
    checked: float


class StepResumed(StepEvent, frozen=True, tag="step.resumed"):
    """An executor has taken a stalled step."""


class StepReportedLate(StepEvent, frozen=True, tag="step.reported_late"):
    """What came of an attempt that had been given up. If its step is still lost, the next event ends it so."""

    attempt: int
    result: Result | None = None
    error: Failure | None = None


class StepCharged(StepEvent, frozen=True, tag="step.charged"):
    """What a child spent. It may come after the step was given up."""

    usage: Usage
    has_acted: bool = False
    """Whether it, or one below it, began a call that is not safe to repeat."""
    unsettled: Share = NO_SHARE


class TimerSet(StepEvent, frozen=True, tag="timer.set"):
    """The step rests until `due`."""

    due: float


class TimerFired(StepEvent, frozen=True, tag="timer.fired"):
    pass


class Forked(Record, frozen=True, tag="thread.forked"):
    """The events before this one, in its commit, are inherited: those of `thread` up to its event `event`."""

    thread: str
    event: int
    guard: Guard


class Adopted(Record, frozen=True, tag="thread.adopted"):
    """The events before this one were copied from another log, whose inbox and timers did not come with them."""

    cause: Literal["import", "restore"]


class OutboxSent(Record, frozen=True, tag="outbox.sent"):
    """The oldest `count` letters that the thread's events called for are in their inboxes."""

    count: int


class CommandRejected(Record, frozen=True, tag="command.rejected"):
    """`sequence` is the one with which the inbox acknowledged the command."""

    sequence: int
    error: Failure


Event = (
    RunQueued
    | RunStarted
    | RunJoined
    | RunCompleted
    | RunFailed
    | RunCancelled
    | HandedOff
    | SignalReceived
    | PromptSet
    | MessageAdded
    | HistorySet
    | HistoryCompacted
    | WindowSet
    | StateChanged
    | StateConflicted
    | StepStarted
    | StepSkipped
    | StepSupplied
    | StepHeld
    | StepSuspended
    | StepCompleted
    | StepFailed
    | StepLost
    | StepRetried
    | StepStalled
    | StepResumed
    | StepReportedLate
    | StepCharged
    | TimerSet
    | TimerFired
    | Forked
    | Adopted
    | OutboxSent
    | CommandRejected
)


class Blob(Record, frozen=True):
    """Refers to bytes that are too large for one message. They are stored with their thread."""

    digest: str
    size: int


class Commit(Record, frozen=True):
    """One message in the log: events that happened together, and who may write next."""

    format: int
    id: str
    number: int
    """Counts the thread's commits from 1, so that a reader sees a gap."""
    at: float
    """Seconds since the Unix epoch, on the writer's clock."""
    agent: str | None
    """Whose thread this is. None while it holds nothing but rejections."""
    first: int
    """The id of the first event. An event's id is its position in its thread, from 1."""
    cursor: int
    """The inbox sequence of the last command applied."""
    lease: int | None
    """The inbox sequence whose holder drives the thread, or `IMPORTING`."""
    claims: int = 0
    """How many workers in a row have taken the thread over and got nowhere."""
    events: tuple[Event, ...] = ()
    blob: Blob | None = None
    """Where the events are, if they did not fit."""
    heard: int = 0
    """How many of the events, from the first, came from outside. The agent's code decided the rest."""


class Entry(Record, frozen=True):
    """An event with its place in its thread."""

    id: int
    at: float
    event: Event

    def as_dict(self) -> dict[str, Any]:
        """The flat JSON object that users see: `id`, `at`, `type` and the event's own fields."""
        return {"id": self.id, "at": self.at, **msgspec.to_builtins(self.event)}


def entries(commit: Commit) -> list[Entry]:
    return [Entry(id, commit.at, event) for id, event in enumerate(commit.events, commit.first)]


def type_of(event: Event) -> str:
    return str(event.__struct_config__.tag)
