"""A thread's state: the fold of its events."""

from typing import Any, Literal

from msgspec import Struct

from threadline.core import events as ev
from threadline.core.messages import NO_USAGE, Message, Prompt, Text, ToolCall, ToolResult, Usage
from threadline.core.options import NO_OPTIONS, Options
from threadline.core.steps import (
    Ask,
    CallModel,
    Decision,
    Effect,
    ListTools,
    ModelReply,
    Result,
    ToolList,
    ToolOutput,
    ToolSpec,
    needs_ticket,
)
from threadline.core.values import Failure, Record, as_text, digest

REMEMBERED_REJECTIONS = 256
CANCELLED = "cancelled"


class Address(Record, frozen=True):
    tenant: str
    thread: str

    def key(self, run: str, step: str) -> str:
        """Names one step among all others, on every attempt: its idempotency key."""
        return digest((self.tenant, self.thread, run, step))


class Step(Struct, omit_defaults=True):
    id: str
    effect: Effect | None
    """None for a skipped step."""
    state: Literal["running", "lost", "completed", "failed"]
    since: float
    """No executor had begun this attempt before this time."""
    attempt: int = 1
    result: Result | None = None
    error: Failure | None = None
    waiting_for: str | None = None
    stalled_at: float | None = None
    due: float | None = None

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "lost")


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
    first_message: int = 0
    repairs: int = 0
    turn: int = 0
    """How many model calls have begun. Call n is step `n`, and the tool calls in its reply are `n.1`, `n.2`..."""
    steps: dict[str, Step] = {}
    """Those of the present turn. What earlier turns came to is in the conversation."""

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def is_idle(self) -> bool:
        """Whether it goes on, and waits for no step."""
        return self.state == "running" and not any(step.is_open for step in self.steps.values())

    @property
    def asks(self) -> list[tuple[Step, Ask]]:
        """The questions that a person has yet to answer."""
        return [(step, step.effect) for step in self.steps.values() if isinstance(step.effect, Ask) and step.is_open]

    @property
    def is_parked(self) -> bool:
        return any(ask.reason == "parked" for _, ask in self.asks)


class Thread(Struct, omit_defaults=True):
    address: Address
    position: int = 0
    """The id of the last event."""
    runs: dict[str, RunState] = {}
    queue: list[str] = []
    """The runs that have not ended, in order. Only the first one moves."""
    messages: list[Message] = []
    prompt: Prompt | None = None
    toolboxes: dict[str, tuple[ToolSpec, ...]] = {}
    asked: dict[str, tuple[str, Decision | None]] = {}
    """For every waiting id so far: its run, and the answer if there was one."""
    unheard: list[tuple[str, str, int]] = []
    """The (run, step, attempt) of each ticketed attempt that was given up before its executor reported."""
    rejections: dict[int, Failure] = {}

    @property
    def current(self) -> RunState | None:
        return self.runs[self.queue[0]] if self.queue else None

    @property
    def open_calls(self) -> list[ToolCall]:
        """Those whose results have yet to join the conversation."""
        return self.messages[-1].calls if self.messages else []

    def apply(self, event: ev.Event, at: float) -> None:
        self.position += 1
        if isinstance(event, ev.StepEvent):
            self._apply_to_step(self.runs[event.run], event, at)
            return
        match event:
            case ev.RunQueued():
                self.runs[event.run] = RunState(
                    event.run, event.fingerprint, event.input, event.user, event.metadata, event.options
                )
                self.queue.append(event.run)
            case ev.RunStarted():
                run = self.runs[event.run]
                run.state, run.first_message = "running", len(self.messages)
                if run.options.is_spoken:
                    self.messages.append(Message("user", (Text(as_text(run.input)), *run.options.attachments)))
            case ev.MessageAdded():
                self.messages.append(event.message)
                self.runs[event.run].repairs += event.reason == "repair"
            case ev.HistorySet():
                self.messages = list(event.messages)
            case ev.PromptSet():
                self.prompt = event.prompt
            case ev.RunCompleted():
                run = self._end(event.run)
                run.state, run.output, run.stop_reason = "completed", event.output, event.stop_reason
            case ev.RunFailed():
                run = self._end(event.run, event.note)
                run.state, run.error = "failed", event.error
            case ev.RunCancelled():
                self._end(event.run, event.note).state = "cancelled"
            case ev.CommandRejected():
                self.rejections[event.sequence] = event.error
                if len(self.rejections) > REMEMBERED_REJECTIONS:
                    del self.rejections[next(iter(self.rejections))]

    def _end(self, id: str, note: str | None = None) -> RunState:
        if note is not None:
            self.messages.append(Message("assistant", (Text(note),)))
        self.queue.remove(id)
        run = self.runs[id]
        run.input, run.options, run.steps = None, NO_OPTIONS, {}
        return run

    def _apply_to_step(self, run: RunState, event: ev.StepEvent, at: float) -> None:
        match event:
            case ev.StepStarted():
                if isinstance(event.effect, CallModel):
                    run.turn, run.steps = run.turn + 1, {}
                elif isinstance(event.effect, Ask):
                    self.asked[event.effect.id] = (run.id, None)
                run.steps[event.step] = Step(event.step, event.effect, "running", at)
            case ev.StepCompleted():
                self._complete(run, run.steps[event.step], event.result)
            case ev.StepFailed():
                step = run.steps[event.step]
                if event.error.code == CANCELLED:
                    self._give_up(run, step)
                step.state, step.error, step.waiting_for, step.due = "failed", event.error, None, None
                self._observe(run)
            case ev.StepSkipped():
                run.steps[event.step] = Step(event.step, None, "failed", at, error=event.error)
                self._observe(run)
            case ev.StepLost():
                step = run.steps[event.step]
                self._give_up(run, step)
                step.state, step.error = "lost", Failure("lost", event.reason)
                step.waiting_for = step.stalled_at = None
            case ev.StepRetried():
                run.steps[event.step] = Step(event.step, run.steps[event.step].effect, "running", at, event.attempt)
            case ev.StepStalled():
                step = run.steps[event.step]
                step.waiting_for, step.since, step.stalled_at = event.waiting_for, event.checked, step.stalled_at or at
            case ev.StepResumed():
                step = run.steps[event.step]
                step.waiting_for = step.stalled_at = None
            case ev.StepReportedLate():
                self.unheard.remove((run.id, event.step, event.attempt))
            case ev.TimerSet():
                run.steps[event.step].due = event.due
            case ev.TimerFired():
                run.steps[event.step].due = None

    def _give_up(self, run: RunState, step: Step) -> None:
        if step.state == "running" and needs_ticket(step.effect):
            self.unheard.append((run.id, step.id, step.attempt))

    def _complete(self, run: RunState, step: Step, result: Result) -> None:
        step.state, step.result, step.error, step.waiting_for, step.due = "completed", result, None, None, None
        match step.effect, result:
            case CallModel(), ModelReply():
                self.messages.append(result.message)
                run.usage += result.usage
            case ListTools(toolbox=toolbox), ToolList(tools=tuple() as tools):
                self.toolboxes[toolbox] = tools
            case Ask(id=id), Decision():
                self.asked[id] = (run.id, result)
            case _:
                self._observe(run)

    def _observe(self, run: RunState) -> None:
        """Once every call in the model's last reply has ended, add the results to the conversation, in call order."""
        results = []
        for index, call in enumerate(self.open_calls, 1):
            step = run.steps.get(f"{run.turn}.{index}")
            if step is None or step.is_open:
                return
            if isinstance(step.result, ToolOutput):
                results.append(ToolResult(call.id, call.name, step.result.parts))
            elif step.error is not None:
                results.append(ToolResult(call.id, call.name, (Text(step.error.message),), is_error=True))
        if results:
            self.messages.append(Message("tool", tuple(results)))


class Draft:
    """The events of the next commit. Each is folded in at once, so a decision sees those before it.

    If the commit is then lost, the fold is wrong, and must be thrown away.
    """

    def __init__(self, thread: Thread, now: float) -> None:
        self.thread = thread
        self.now = now
        self.events: list[ev.Event] = []

    def add(self, event: ev.Event) -> None:
        self.thread.apply(event, self.now)
        self.events.append(event)
