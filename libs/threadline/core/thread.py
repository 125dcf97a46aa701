"""A thread's state: the fold of its events."""

from itertools import takewhile
from typing import Any

from msgspec import Struct, structs

from threadline.core import events as ev
from threadline.core import letters, step_fold
from threadline.core.commands import Letter
from threadline.core.messages import Message, Prompt, Text
from threadline.core.options import NO_OPTIONS, Guard
from threadline.core.patches import patched
from threadline.core.run_state import STOP_ALARM, TIMEOUT_ALARM, Measured, Progress, RunState, Step
from threadline.core.steps import (
    Ask,
    Decision,
    Ending,
    ToolSpec,
)
from threadline.core.values import Failure, Record, as_text, digest, encode

REMEMBERED_REJECTIONS = 256
REMEMBERED_CONFLICTS = 32
OVERFLOW = "context_overflow"


class Address(Record, frozen=True):
    tenant: str
    thread: str

    def key(self, run: str, step: str) -> str:
        """Names one step among all others, on every attempt: its idempotency key."""
        return digest((self.tenant, self.thread, run, step))

    def child(self, run: str, step: str) -> str:
        """The thread of the child that this step starts."""
        return f"child-{self.key(run, step)[:24]}"


class Thread(Struct, omit_defaults=True):
    address: Address
    position: int = 0
    """The id of the last event."""
    runs: dict[str, RunState] = {}
    queue: list[str] = []
    """The runs that have not ended or joined another, in order. Only the first one moves."""
    messages: list[Message] = []
    state: dict[str, Any] = {}
    """Replaced at each change, and never changed in place."""
    prompt: Prompt | None = None
    summary: ev.HistoryCompacted | None = None
    windows: dict[str, int] = {}
    measured: Measured | None = None
    toolboxes: dict[str, tuple[ToolSpec, ...]] = {}
    asked: dict[str, tuple[str, Decision | None]] = {}
    """For every waiting id so far: its run, and the answer if there was one."""
    unheard: list[tuple[str, str, int]] = []
    """The (run, step, attempt) of each ticketed attempt that was given up before its executor reported."""
    rejections: dict[int, Failure] = {}
    handoff: ev.HandedOff | None = None
    outbox: list[Letter] = []
    guard: Guard | None = None
    """Set in a fork, and below one."""

    @property
    def current(self) -> RunState | None:
        return self.runs[self.queue[0]] if self.queue else None

    @property
    def speaker(self) -> str | None:
        """Who answers, if that is no longer the agent that the thread began with."""
        return self.handoff.agent if self.handoff else None

    @property
    def started(self) -> list[RunState]:
        """The current run, and those that it has overtaken."""
        return list(takewhile(lambda run: run.state == "running", map(self.runs.__getitem__, self.queue)))

    @property
    def history(self) -> list[Message]:
        """The conversation, without a reply whose calls are not all answered."""
        unanswered = [run.progress.replied_at for run in self.started if run.progress.calls]
        return [message for index, message in enumerate(self.messages) if index not in unanswered]

    def open_ask(self, id: str) -> tuple[RunState, Step, Ask] | None:
        run = self.runs[self.asked[id][0]] if id in self.asked else None
        return next(((run, step, ask) for step, ask in run.asks if ask.id == id), None) if run else None

    def apply(self, event: ev.Event, at: float) -> None:
        self.position += 1
        if isinstance(event, ev.StepEvent):
            step_fold.apply(self, self.runs[event.run], event, at)
        elif isinstance(event, ev.OutboxSent):
            del self.outbox[: event.count]
        elif isinstance(event, ev.RunQueued):
            self.runs[event.run] = RunState(
                event.run,
                event.fingerprint,
                event.input,
                event.user,
                event.metadata,
                event.options,
                parent=event.parent,
                traceparent=event.traceparent,
            )
            self.queue.append(event.run)
            if event.parent is not None and event.parent.guard is not None:
                self.guard = event.parent.guard
                self.runs[event.run].parent = structs.replace(event.parent, guard=None)
        elif isinstance(event, ev.Forked):
            self._fork(event)
        elif isinstance(event, ev.Adopted):
            self.rejections, self.outbox = {}, []
        elif isinstance(event, ev.CommandRejected):
            self.rejections[event.sequence] = event.error
            if len(self.rejections) > REMEMBERED_REJECTIONS:
                del self.rejections[next(iter(self.rejections))]
        else:
            self._apply_to_run(self.runs[event.run], event, at)

    def _fork(self, event: ev.Forked) -> None:
        """What the source had sent or was owed is not this thread's. Its open children start again, as its own."""
        self.guard, self.unheard, self.rejections, self.outbox = event.guard, [], {}, []
        for run in self.started:
            awaited = [step for step in run.open_steps if step.state == "running" and step.id in run.progress.children]
            run.progress.children = dict.fromkeys(step.id for step in awaited)
            self.outbox += [letters.for_child(run, step, self.address.thread, self.guard) for step in awaited]

    def _apply_to_run(self, run: RunState, event: ev.RunEvent, at: float) -> None:
        match event:
            case ev.RunStarted():
                self._start(run, event, at)
            case ev.RunCompleted():
                self._end(run, Ending("completed", event.output, event.stop_reason), event.note)
            case ev.PromptSet():
                self.prompt = event.prompt
                if known := self.measured:
                    self.measured = structs.replace(known, tokens=known.tokens + len(encode(event.prompt)))
            case ev.RunFailed():
                if event.error.code == OVERFLOW:
                    self.windows = {}  # Smaller requests did not help, so length was not the trouble.
                self._end(run, Ending("failed", error=event.error), event.note)
            case ev.RunCancelled():
                self._end(run, Ending("cancelled"), event.note)
            case ev.HandedOff():
                self.handoff = event
                run.progress.handoffs.append(run.turn)
                run.progress.recalled = ""  # It was the other agent's to recall.
            case ev.SignalReceived():
                run.progress.signals.append((event.name, event.value))
                if event.id is not None:
                    run.signalled[event.id] = None
            case ev.RunJoined():
                self.queue.remove(run.id)
                self.runs[event.leader].progress.followers.append(run.id)
                self.runs[event.leader].progress.reminders += run.progress.reminders
                run.leader = event.leader
            case ev.MessageAdded():
                self._add(run.progress, event, run.turn)
            case ev.HistorySet():
                self.messages, self.summary, self.measured = list(event.messages), None, None
            case ev.HistoryCompacted():
                self.summary, self.measured = event, None
            case ev.WindowSet():
                self.windows[event.model] = event.tokens
                run.progress.mended, run.progress.overflows = run.turn, run.progress.overflows + 1
            case ev.StateChanged():
                self.state = patched(self.state, event.patch)
                run.progress.unmerged.pop(event.step or "", None)
            case ev.StateConflicted():
                run.conflicts = (*run.conflicts, event.conflict)[-REMEMBERED_CONFLICTS:]

    def _start(self, run: RunState, event: ev.RunStarted, at: float) -> None:
        run.state, here = "running", len(self.messages)
        run.progress = progress = Progress(
            at, {}, event.held, here, here, event.overtakes, signals=run.progress.signals
        )
        if event.stop_at is not None:
            progress.alarms[STOP_ALARM] = event.stop_at
        if run.options.timeout is not None:
            progress.alarms[TIMEOUT_ALARM] = round(at + run.options.timeout, 3)
        if event.overtakes:
            progress.first_message = self.runs[self.queue[0]].progress.first_message
            self.queue.remove(run.id)
            self.queue.insert(0, run.id)
        if run.options.is_spoken and not event.held:
            self.messages.append(spoken(run, run.input))

    def _add(self, progress: Progress, event: ev.MessageAdded, turn: int) -> None:
        match event.reason:
            case "input":
                progress.is_held, progress.asked_at = False, len(self.messages)
            case "repair":
                progress.repairs, progress.mended = progress.repairs + 1, turn
            case "reminder":
                progress.reminders = []
        self.messages.append(event.message)

    def _end(self, run: RunState, ending: Ending, note: str | None) -> None:
        run.state, run.output, run.error = ending.status, ending.output, ending.error
        run.stop_reason = ending.stop_reason if ending.status == "completed" else None
        run.answered_by = self.speaker
        if run.parent is not None:
            self.outbox.append(letters.for_ending(run, run.parent, ending))
        if note is not None:
            self.messages.append(Message("assistant", (Text(note),)))
        if run.leader is None:
            self.queue.remove(run.id)
        run.input, run.options, run.steps, run.progress = None, NO_OPTIONS, {}, _DONE


_DONE = Progress()
"""Shared by all ended runs, and never changed."""


def spoken(run: RunState, input: object) -> Message:
    return Message("user", (Text(as_text(input)), *run.options.attachments))
