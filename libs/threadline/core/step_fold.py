"""The part of the fold that follows steps: what each one's start and end mean for its run and its thread."""

from typing import TYPE_CHECKING, Any

from msgspec import structs

from threadline.core import events as ev
from threadline.core import letters
from threadline.core.messages import Message
from threadline.core.run_state import (
    CANCELLED,
    Measured,
    Progress,
    RunState,
    Step,
    is_workflow_step,
    question_id,
    result_of,
)
from threadline.core.spending import NO_SHARE, Share
from threadline.core.steps import (
    Ask,
    AwaitSignal,
    CallAgent,
    CallModel,
    CallTool,
    Compute,
    Decision,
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
    Value,
    needs_ticket,
)
from threadline.core.values import Failure, as_text

if TYPE_CHECKING:
    from threadline.core.thread import Thread


def apply(thread: "Thread", run: RunState, event: ev.StepEvent, at: float) -> None:
    # Every event of every thread passes here, and `type(...) is` takes a tenth of the time of `isinstance`.
    is_new = True
    if type(event) is ev.StepStarted:
        _begin(thread, run, event, at)
    elif type(event) is ev.StepReportedLate:
        thread.unheard.remove((run.id, event.step, event.attempt))
        return
    elif type(event) is ev.StepCharged:
        _charge(run, event)
        return
    elif type(event) is ev.StepSkipped:
        run.steps[event.step] = Step(event.step, None, "failed", at, error=event.error)
    elif type(event) is ev.StepSupplied:
        run.steps[event.step] = Step(event.step, None, "completed", at, result=event.result)
        _account(run, run.steps[event.step], event.result)
    else:
        is_new = False
        _change(thread, run, run.steps[event.step], event, at)
    step = run.steps[event.step]
    has_ended = not step.is_open
    if run.turn == 0 and is_workflow_step(step.id):
        run.progress.begun += is_new
        run.progress.finished += [step.id] * has_ended
    if (is_new or has_ended) and type(step.effect) in (Ask, CallAgent):
        thread.outbox += letters.for_step(run, step, event, thread.address.thread, thread.guard)
    if has_ended or (step.state == "running" and type(step.effect) is CallAgent):
        run.own.pop(step.id, None)
    else:
        run.own[step.id] = None
    if has_ended:
        run.open.pop(step.id, None)
        _observe(thread, run)


def _begin(thread: "Thread", run: RunState, event: ev.StepStarted, at: float) -> None:
    progress, step = run.progress, Step(event.step, event.effect, "running", at)
    match event.effect:
        case CallModel():
            run.turn, progress.prompt = run.turn + 1, thread.prompt
            run.steps, run.open, run.own = {}, {}, {}
        case CallTool(idempotent=False) | CallTool(keyed=True) | Compute(keyed=True):
            step.has_acted = progress.has_acted = True
        case Ask(id=id):
            thread.asked[id] = (run.id, None)
        case CallAgent(budget=budget):
            progress.children[step.id] = None
            if budget is not None:
                progress.reserved[step.id] = Share(budget.tokens or 0, budget.cost or 0)
        case Generate(allowance=allowance) if allowance is not None:
            progress.reserved[step.id] = Share(max(allowance.tokens or 0, 0), max(allowance.cost or 0, 0))
    run.steps[step.id], run.open[step.id] = step, None


def _change(thread: "Thread", run: RunState, step: Step, event: ev.StepEvent, at: float) -> None:
    match event:
        case ev.StepCompleted():
            if step.state != "held":
                _account(run, step, event.result)
            _complete(thread, run, step, event.result)
        case ev.StepFailed():
            if event.error.code == CANCELLED:
                _give_up(thread, run, step)
            step.state, step.error = "failed", event.error
            step.result = step.waiting_for = step.due = None
            if isinstance(step.effect, Generate):
                run.progress.reserved.pop(step.id, None)
        case ev.StepHeld():
            _account(run, step, event.result)
            step.state, step.result, step.error = "held", event.result, event.error
            step.waiting_for = step.due = None
        case ev.StepSuspended():
            step.state, step.question, step.waiting_for, step.due = "suspended", event.question, None, None
        case ev.StepLost():
            _give_up(thread, run, step)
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


def _give_up(thread: "Thread", run: RunState, step: Step) -> None:
    if step.state == "running" and needs_ticket(step.effect):
        thread.unheard.append((run.id, step.id, step.attempt))


def _account(run: RunState, step: Step, result: Result | None) -> None:
    """What a step has spent or changed counts, whatever hooks make of its result."""
    if isinstance(result, ModelReply):
        run.usage += result.usage
        run.progress.replies += isinstance(step.effect, CallModel)
        run.progress.reserved.pop(step.id, None)
    elif isinstance(result, ToolOutput | Ruling) and result.patch and not isinstance(step.effect, Reconcile):
        run.progress.unmerged[step.id] = result.patch


def _complete(thread: "Thread", run: RunState, step: Step, result: Result) -> None:
    is_rewritten = step.state == "held" and step.result != result
    step.state, step.result, step.error, step.waiting_for, step.due = "completed", result, None, None, None
    match step.effect, result:
        case CallModel() as call, ModelReply():
            _hear(thread, run.progress, call, result, is_rewritten)
        case AwaitSignal(name=name), _:
            del run.progress.signals[[each for each, _ in run.progress.signals].index(name)]
        case Keep(name="status"), Value(value=[str(part), str(status)]):
            run.statuses[part] = status
        case ListTools(toolbox=toolbox), ToolList(tools=tuple() as tools):
            thread.toolboxes[toolbox] = tools
        case Fetch(what="recall"), Fetched(value=str(text)):
            run.progress.recalled = text
        case Ask() as ask, Decision():
            thread.asked[ask.id] = (run.id, result)
            _heed(run.progress, ask, result)
        case _, Ruling():
            run.progress.reminders += result.reminders
            if result.prompt == "last":
                step.result = structs.replace(result, prompt=thread.prompt)


def _hear(thread: "Thread", progress: Progress, call: CallModel, reply: ModelReply, is_rewritten: bool) -> None:
    progress.calls, progress.replied_at, progress.overflows = reply.message.calls, len(thread.messages), 0
    if reply.message.text and reply.finish != "budget":
        progress.said = reply.message.text
    thread.messages.append(reply.message)
    tokens = reply.usage.input_tokens + reply.usage.output_tokens
    is_whole = call.clip is None and not progress.overtakes and not is_rewritten and reply.usage.input_tokens > 0
    thread.measured = Measured(call.since, len(thread.messages), tokens) if is_whole else None
    if reply.window is not None and progress.prompt is not None:
        thread.windows.setdefault(progress.prompt.model, reply.window)


def _observe(thread: "Thread", run: RunState) -> None:
    """Once every call in the run's last reply has ended, put the results after that reply, in call order."""
    progress, results = run.progress, []
    for index, call in enumerate(progress.calls, 1):
        if (result := result_of(call, run.steps.get(f"{run.turn}.{index}"))) is None:
            return
        results.append(result)
    if results:
        _insert(thread, progress.replied_at + 1, Message("tool", tuple(results)))
        progress.calls = []


def _insert(thread: "Thread", index: int, message: Message) -> None:
    """Whatever was said while a run waited for its calls moves one place on."""
    if index < len(thread.messages):
        for progress in (run.progress for run in thread.started):
            progress.asked_at += progress.asked_at >= index
            progress.replied_at += progress.replied_at >= index
        if thread.summary is not None and thread.summary.until >= index:
            thread.summary = structs.replace(thread.summary, until=thread.summary.until + 1)
    thread.messages.insert(index, message)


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
        progress.reminders.append(f"{edit} Its result is for those. If it worked, do not call it again.")
