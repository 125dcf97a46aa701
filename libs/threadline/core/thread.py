"""A thread's state: the fold of its events."""

from itertools import takewhile
from typing import Any

from msgspec import Struct, structs

from threadline.core import events as ev
from threadline.core import letters
from threadline.core.commands import Letter
from threadline.core.messages import Message, Prompt, Text, ToolCall, ToolResult
from threadline.core.options import NO_OPTIONS
from threadline.core.patches import patched
from threadline.core.run_state import STOP_ALARM, TIMEOUT_ALARM, Progress, RunState, Step, is_workflow_step
from threadline.core.spending import NO_SHARE, Share
from threadline.core.steps import (
    Ask,
    AwaitSignal,
    CallAgent,
    CallModel,
    CallTool,
    Compute,
    Decision,
    Ending,
    Exchange,
    Fetch,
    Fetched,
    Generate,
    Keep,
    ListTools,
    ModelReply,
    Reconcile,
    Result,
    Ruling,
    ToolList,
    ToolOutput,
    ToolSpec,
    Value,
    needs_ticket,
)
from threadline.core.values import Failure, Record, as_text, digest, encode

REMEMBERED_REJECTIONS = 256
REMEMBERED_CONFLICTS = 32
CANCELLED = "cancelled"
OVERFLOW = "context_overflow"


class Address(Record, frozen=True):
    tenant: str
    thread: str

    def key(self, run: str, step: str) -> str:
        """Names one step among all others, on every attempt: its idempotency key."""
        return digest((self.tenant, self.thread, run, step))


class Measured(Record, frozen=True):
    """The prompt and the messages from `since` up to `until` hold at most this many tokens, by a provider's count."""

    since: int
    until: int
    tokens: int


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
            self._apply_to_step(self.runs[event.run], event, at)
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
            )
            self.queue.append(event.run)
        elif isinstance(event, ev.CommandRejected):
            self.rejections[event.sequence] = event.error
            if len(self.rejections) > REMEMBERED_REJECTIONS:
                del self.rejections[next(iter(self.rejections))]
        else:
            self._apply_to_run(self.runs[event.run], event, at)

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
            case ev.SignalReceived():
                run.progress.signals.setdefault(event.name, []).append(event.value)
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

    def _apply_to_step(self, run: RunState, event: ev.StepEvent, at: float) -> None:
        if isinstance(event, ev.StepReportedLate):
            self.unheard.remove((run.id, event.step, event.attempt))
            return
        if isinstance(event, ev.StepCharged):
            _charge(run, event)
            return
        is_new = isinstance(event, ev.StepStarted | ev.StepSkipped | ev.StepSupplied)
        if isinstance(event, ev.StepStarted):
            self._begin(run, event, at)
        elif isinstance(event, ev.StepSkipped):
            run.steps[event.step] = Step(event.step, None, "failed", at, error=event.error)
        elif isinstance(event, ev.StepSupplied):
            run.steps[event.step] = Step(event.step, None, "completed", at, result=event.result)
        else:
            self._change(run, run.steps[event.step], event, at)
        step = run.steps[event.step]
        has_ended = not step.is_open
        if run.turn == 0 and is_workflow_step(step.id):
            run.progress.begun += is_new
            run.progress.finished += [step.id] * has_ended
        if (is_new or has_ended) and isinstance(step.effect, Ask | CallAgent):
            self.outbox += letters.for_step(run, step, event, self.address.thread)
        if has_ended:
            run.open.pop(step.id, None)
            self._observe(run)

    def _begin(self, run: RunState, event: ev.StepStarted, at: float) -> None:
        progress, step = run.progress, Step(event.step, event.effect, "running", at)
        match event.effect:
            case CallModel():
                run.turn, run.steps, run.open, progress.prompt = run.turn + 1, {}, {}, self.prompt
            case CallTool(idempotent=False) | CallTool(keyed=True) | Compute(keyed=True):
                step.has_acted = progress.has_acted = True
            case Ask(id=id):
                self.asked[id] = (run.id, None)
            case CallAgent(budget=budget):
                progress.children[step.id] = None
                if budget is not None:
                    progress.reserved[step.id] = Share(budget.tokens or 0, budget.cost or 0)
            case Generate(allowance=allowance) if allowance is not None:
                progress.reserved[step.id] = Share(max(allowance.tokens or 0, 0), max(allowance.cost or 0, 0))
        run.steps[step.id], run.open[step.id] = step, None

    def _change(self, run: RunState, step: Step, event: ev.StepEvent, at: float) -> None:
        match event:
            case ev.StepCompleted():
                if step.state != "held":
                    self._account(run, step, event.result)
                self._complete(run, step, event.result)
            case ev.StepFailed():
                if event.error.code == CANCELLED:
                    self._give_up(run, step)
                step.state, step.error = "failed", event.error
                step.result = step.waiting_for = step.due = None
                if isinstance(step.effect, Generate):
                    run.progress.reserved.pop(step.id, None)
            case ev.StepHeld():
                self._account(run, step, event.result)
                step.state, step.result, step.error = "held", event.result, event.error
                step.waiting_for = step.due = None
            case ev.StepSuspended():
                step.state, step.question, step.waiting_for, step.due = "suspended", event.question, None, None
            case ev.StepLost():
                self._give_up(run, step)
                step.state, step.error = "lost", Failure("lost", event.reason)
                step.waiting_for = step.stalled_at = None
            case ev.StepRetried():
                exchanges = step.exchanges
                if step.question is not None:
                    told = run.steps[question_id(step)].result
                    exchanges += (Exchange(step.question, told if isinstance(told, Decision) else Decision(False)),)
                run.steps[step.id] = Step(
                    step.id, step.effect, "running", at, event.attempt, exchanges=exchanges, has_acted=step.has_acted
                )
            case ev.StepStalled():
                step.waiting_for, step.since, step.stalled_at = event.waiting_for, event.checked, step.stalled_at or at
            case ev.StepResumed():
                step.waiting_for = step.stalled_at = None
            case ev.TimerSet():
                step.due = event.due
            case ev.TimerFired():
                step.due = None

    def _give_up(self, run: RunState, step: Step) -> None:
        if step.state == "running" and needs_ticket(step.effect):
            self.unheard.append((run.id, step.id, step.attempt))

    def _account(self, run: RunState, step: Step, result: Result | None) -> None:
        """What a step has spent or changed counts, whatever hooks make of its result."""
        if isinstance(result, ModelReply):
            run.usage += result.usage
            run.progress.reserved.pop(step.id, None)
        elif isinstance(result, ToolOutput | Ruling) and result.patch and not isinstance(step.effect, Reconcile):
            run.progress.unmerged[step.id] = result.patch

    def _complete(self, run: RunState, step: Step, result: Result) -> None:
        is_rewritten = step.state == "held" and step.result != result
        step.state, step.result, step.error, step.waiting_for, step.due = "completed", result, None, None, None
        match step.effect, result:
            case CallModel() as call, ModelReply():
                self._hear(run.progress, call, result, is_rewritten)
            case AwaitSignal(name=name), _:
                del run.progress.signals[name][0]
            case Keep(name="status"), Value(value=[str(part), str(status)]):
                run.statuses[part] = status
            case ListTools(toolbox=toolbox), ToolList(tools=tuple() as tools):
                self.toolboxes[toolbox] = tools
            case Fetch(what="recall"), Fetched(value=str(text)):
                run.progress.recalled = text
            case Ask() as ask, Decision():
                self.asked[ask.id] = (run.id, result)
                _heed(run.progress, ask, result)
            case _, Ruling():
                run.progress.reminders += result.reminders
                if result.prompt == "last":
                    step.result = structs.replace(result, prompt=self.prompt)

    def _hear(self, progress: Progress, call: CallModel, reply: ModelReply, is_rewritten: bool) -> None:
        progress.calls, progress.replied_at, progress.overflows = reply.message.calls, len(self.messages), 0
        progress.said = reply.message.text or progress.said
        self.messages.append(reply.message)
        tokens = reply.usage.input_tokens + reply.usage.output_tokens
        is_whole = call.clip is None and not progress.overtakes and not is_rewritten and reply.usage.input_tokens > 0
        self.measured = Measured(call.since, len(self.messages), tokens) if is_whole else None
        if reply.window is not None and progress.prompt is not None:
            self.windows.setdefault(progress.prompt.model, reply.window)

    def _observe(self, run: RunState) -> None:
        """Once every call in the run's last reply has ended, put the results after that reply, in call order."""
        progress, results = run.progress, []
        for index, call in enumerate(progress.calls, 1):
            if (result := result_of(call, run.steps.get(f"{run.turn}.{index}"))) is None:
                return
            results.append(result)
        if results:
            self._insert(progress.replied_at + 1, Message("tool", tuple(results)))
            progress.calls = []

    def _insert(self, index: int, message: Message) -> None:
        """Whatever was said while a run waited for its calls moves one place on."""
        if index < len(self.messages):
            for progress in (run.progress for run in self.started):
                progress.asked_at += progress.asked_at >= index
                progress.replied_at += progress.replied_at >= index
            if self.summary is not None and self.summary.until >= index:
                self.summary = structs.replace(self.summary, until=self.summary.until + 1)
        self.messages.insert(index, message)


_DONE = Progress()
"""Shared by all ended runs, and never changed."""


def spoken(run: RunState, input: object) -> Message:
    return Message("user", (Text(as_text(input)), *run.options.attachments))


def question_id(step: Step) -> str:
    return f"{step.id}/question/{step.attempt}"


def result_of(call: ToolCall, step: Step | None) -> ToolResult | None:
    if step is None or step.is_open:
        return None
    if isinstance(step.result, ToolOutput):
        return ToolResult(call.id, call.name, step.result.parts)
    return ToolResult(call.id, call.name, (Text(step.error.message if step.error else ""),), is_error=True)


def _charge(run: RunState, event: ev.StepCharged) -> None:
    progress = run.progress
    run.usage += event.usage
    progress.has_acted |= event.has_acted
    del progress.children[event.step]
    progress.reserved.pop(event.step, None)
    if event.unsettled != NO_SHARE:
        progress.reserved[event.step] = event.unsettled
    if event.step in run.steps:
        run.steps[event.step].has_acted = event.has_acted


def _heed(progress: Progress, ask: Ask, decision: Decision) -> None:
    if ask.reason == "budget":
        more: dict[str, Any] = (
            (ask.arguments or {}) if decision.approve else {"tokens": decision.tokens, "cost": decision.cost}
        )
        share = Share(more.get("tokens") or 0, more.get("cost") or 0)
        progress.more_tokens, progress.more_cost = progress.more_tokens + share.tokens, progress.more_cost + share.cost
        if ask.origin is not None and ask.of in progress.reserved:
            progress.reserved[ask.of] += share
    elif ask.origin is None and decision.arguments not in (None, ask.arguments):
        edit = f"A person changed the arguments of {ask.tool} to {as_text(decision.arguments)}."
        progress.reminders.append(f"{edit} The result that you have is for those, so do not call it again.")
