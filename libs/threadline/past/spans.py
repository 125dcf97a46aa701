"""Recordings as a tree of spans: runs, their steps, and under a step the child run that it started.

It is all that a waterfall needs, on a terminal or a page. Its texts are users' own, shortened but not escaped.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct, structs

from threadline.core import events as ev
from threadline.core import steps
from threadline.core.messages import NO_USAGE, Usage
from threadline.core.run_state import CANCELLED
from threadline.core.values import Failure, as_text
from threadline.past.recording import Recording

MAX_TEXT_CHARACTERS = 200

Status = Literal["queued", "running", "waiting", "lost", "completed", "failed", "cancelled", "skipped", "supplied"]

_Key = tuple[str, str, str, str]
"""A step's tenant, thread, run and id."""


class Span(Struct, kw_only=True):
    kind: str
    """`run`, or the kind of a step's effect."""
    name: str
    """Of the agent, model, tool, hook, function or signal."""
    agent: str
    """Who answered in the thread when it began."""
    thread: str
    run: str
    step: str | None = None
    event: int
    """The id of its first event."""
    start: float
    end: float | None = None
    status: Status
    attempts: int = 1
    input: str = ""
    output: str = ""
    error: Failure | None = None
    usage: Usage | None = None
    """With that of all below it. None if no model has answered."""
    inherited: bool = False
    """All of it happened in the source of a fork, which alone knows how long it took."""
    children: list["Span"] = []


def spans(recordings: Iterable[Recording]) -> list[Span]:
    """The runs whose parent is not among the recordings, in the order given, each with all below it."""
    runs: list[tuple[Span, _Key | None]] = []
    callers: dict[_Key, Span] = {}
    for recording in recordings:
        reader = _Reader(recording)
        runs += reader.runs
        callers |= reader.callers
    roots: list[Span] = []
    for run, parent in runs:
        (callers[parent].children if parent in callers else roots).append(run)
    for _, span in reversed(list(walk(roots))):
        # A child that has ended has been charged to its step. One that goes on counts with what it has spent so far.
        span.usage = span.usage or total(span.children)
        is_held_up = span.status == "running" and any(each.status == "waiting" for each in span.children)
        span.status = "waiting" if is_held_up else span.status
    return roots


def walk(roots: list[Span]) -> Iterator[tuple[int, Span]]:
    """Each span with its depth, before those below it."""
    stack = [(0, span) for span in reversed(roots)]
    while stack:
        yield (top := stack.pop())
        stack += [(top[0] + 1, child) for child in reversed(top[1].children)]


def total(some: Iterable[Span]) -> Usage | None:
    spent = [span.usage for span in some if span.usage is not None]
    return sum(spent, NO_USAGE) if spent else None


def pruned(roots: list[Span], is_wanted: Callable[[Span], bool]) -> list[Span]:
    """The wanted spans and those above them. Usage stays as it was."""
    kept: dict[int, Span] = {}
    for _, span in reversed(list(walk(roots))):
        children = [kept[id(child)] for child in span.children if id(child) in kept]
        if children or is_wanted(span):
            kept[id(span)] = structs.replace(span, children=children)
    return [kept[id(span)] for span in roots if id(span) in kept]


class _Reader:
    def __init__(self, recording: Recording) -> None:
        self.runs: list[tuple[Span, _Key | None]] = []
        self.callers: dict[_Key, Span] = {}
        self._address, self._inherited = recording.address, recording.inherited
        self._agent, self._model = recording.agent or "", ""
        self._runs: dict[str, Span] = {}
        self._steps: dict[tuple[str, str], Span] = {}
        for entry in recording.entries():
            if isinstance(event := entry.event, ev.StepEvent):
                self._read_step(entry, event)
            elif isinstance(event, ev.RunEvent):
                self._read_run(entry, event)

    def _begin(self, entry: ev.Entry, run: str, kind: str, name: str, input: object) -> Span:
        return Span(
            kind=kind,
            name=name,
            agent=self._agent,
            thread=self._address.thread,
            run=run,
            event=entry.id,
            start=entry.at,
            status="running",
            input=_brief(input),
        )

    def _read_run(self, entry: ev.Entry, event: ev.RunEvent) -> None:
        if isinstance(event, ev.RunQueued):
            span = self._runs[event.run] = self._begin(entry, event.run, "run", self._agent, event.input)
            span.status, above = "queued", event.parent
            self.runs.append((span, (self._address.tenant, above.thread, above.run, above.step) if above else None))
        span = self._runs[event.run]
        match event:
            case ev.RunStarted():
                span.status, span.name, span.agent = "running", self._agent, self._agent
            case ev.RunCompleted():
                span.status, span.end, span.output = "completed", entry.at, _brief(event.output)
            case ev.RunFailed():
                span.status, span.end, span.error = "failed", entry.at, event.error
            case ev.RunCancelled():
                span.status, span.end = "cancelled", entry.at
            case ev.HandedOff():
                self._agent = event.agent
            case ev.PromptSet():
                self._model = event.prompt.model
        span.inherited |= entry.id < self._inherited and span.end is not None

    def _read_step(self, entry: ev.Entry, event: ev.StepEvent) -> None:
        if isinstance(event, ev.StepStarted | ev.StepSkipped | ev.StepSupplied):
            self._begin_step(entry, event)
        span = self._steps[event.run, event.step]
        match event:
            case ev.StepSkipped():
                span.status, span.end, span.error = "skipped", entry.at, event.error
            case ev.StepSupplied():
                span.status, span.end, span.output = "supplied", entry.at, _brief(event.result.text)
            case ev.StepHeld():
                _take_reply(span, event.result)
                span.end = entry.at  # The time from here on is its hooks'.
            case ev.StepCompleted():
                _take_reply(span, event.result)
                span.status, span.end, span.output = "completed", span.end or entry.at, _brief(_output(event.result))
            case ev.StepFailed():
                span.status = "cancelled" if event.error.code == CANCELLED else "failed"
                span.end, span.error = span.end or entry.at, event.error
            case ev.StepLost():
                span.status = "lost"
            case ev.StepSuspended():
                span.status = "waiting"
            case ev.StepRetried():
                span.status, span.end, span.attempts = "running", None, event.attempt
            case ev.StepCharged() if event.usage != NO_USAGE:
                span.usage = event.usage
        span.inherited = entry.id < self._inherited and span.end is not None

    def _begin_step(self, entry: ev.Entry, event: ev.StepStarted | ev.StepSkipped | ev.StepSupplied) -> None:
        if isinstance(event, ev.StepStarted):
            kind = str(event.effect.__struct_config__.tag)
            span = self._begin(entry, event.run, kind, *_subject(event.effect, self._model))
            if isinstance(event.effect, steps.Ask):
                span.status = "waiting"
            elif isinstance(event.effect, steps.CallAgent):
                self.callers[self._address.tenant, self._address.thread, event.run, event.step] = span
        else:
            span = self._begin(entry, event.run, "tool", event.tool, None)
        span.step = event.step
        self._steps[event.run, event.step] = span
        # A workflow's note of what it asked of a tool says nothing that the call's own span does not.
        if not (span.kind == "value" and span.name.startswith("tool ")):
            self._runs[event.run].children.append(span)


def _take_reply(span: Span, result: steps.Result | None) -> None:
    """A reply counts as it first came, whatever hooks make of it. A fallback may have written it."""
    if isinstance(result, steps.ModelReply) and span.usage is None:
        span.usage, span.name = result.usage, result.message.model or span.name


def _subject(effect: steps.Effect, model: str) -> tuple[str, object]:
    """A name and an input."""
    match effect:
        case steps.CallModel():
            return model, None
        case steps.Summarise():
            return effect.prompt.model, None
        case steps.Generate():
            return effect.prompt.model, effect.messages[-1].text if effect.messages else None
        case steps.CallTool() | steps.Reconcile():
            return effect.tool, effect.arguments or None
        case steps.CallAgent():
            return effect.agent, effect.input
        case steps.HandOff():
            return effect.agent, effect.context
        case steps.ListTools():
            return effect.toolbox, None
        case steps.Fetch():
            return effect.toolbox, f"{effect.what} {effect.name}".strip()
        case steps.Ask():
            return effect.reason, effect.tool if effect.reason == "approval" else effect.text
        case steps.Consult():
            return effect.phase, effect.tool
        case steps.Compute() | steps.AwaitSignal() | steps.Keep():
            return effect.name, None
        case steps.Sleep():
            return "", None


def _output(result: steps.Result) -> object:
    match result:
        case steps.ModelReply(message=message):
            return ", ".join(call.name for call in message.calls) or message.text
        case steps.ToolOutput() | steps.Question():
            return result.text
        case steps.Value() | steps.Fetched():
            return result.value
        case steps.ToolList():
            return ", ".join(tool.name for tool in result.tools or ())
        case steps.Ruling():
            return None if result.verdict == "pass" else f"{result.verdict} {result.reason}".strip()
        case steps.Decision(approve=bool(approve)):
            return ("approved" if approve else "denied") + (f" by {result.by}" if result.by else "")
        case steps.Decision():
            return result.text or result.resolve or result.substance


def _brief(value: object) -> str:
    text = "" if value is None else as_text(value)
    return text if len(text) <= MAX_TEXT_CHARACTERS else f"{text[: MAX_TEXT_CHARACTERS - 3]}..."
