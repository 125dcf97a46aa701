"""What each command does to a thread. Every one may arrive twice, and the second time changes nothing."""

from itertools import chain, count

from msgspec import structs

from threadline.core import asking, children, endings, state
from threadline.core import events as ev
from threadline.core.commands import (
    Alarm,
    Answer,
    Asked,
    Cancel,
    Command,
    Fork,
    Notice,
    Pause,
    Report,
    Resume,
    Returned,
    Settled,
    Signal,
    Spawn,
    Start,
    Wake,
)
from threadline.core.draft import Draft
from threadline.core.run_state import STOP_ALARM, RunState, Step
from threadline.core.steps import (
    RESULT_OF,
    UNKNOWN_OUTCOME,
    Ask,
    CallTool,
    Decision,
    Ending,
    Question,
    Result,
    Sleep,
    ToolOutput,
    Value,
)
from threadline.core.thread import Thread
from threadline.core.values import Failure

MAX_QUEUED_RUNS = 1000
MAX_SIGNALS = 1000
"""That one run has been sent and has not taken."""


def admit(draft: Draft, sequence: int, command: Command | Notice | Failure) -> None:
    """Apply the inbox message `sequence`. A `Failure` stands for one that could not be read."""
    thread = draft.thread
    if sequence in thread.rejections:
        return
    parent = None
    if isinstance(command, Spawn):
        parent, command = command.parent, command.start
    if isinstance(command, Start) and command.id is None:
        command = structs.replace(command, id=run_id(command, sequence, thread))
    if error := (command if isinstance(command, Failure) else objection(thread, command)):
        draft.add(ev.CommandRejected(sequence, error))
        return
    match command:
        case Start(id=str(id)) if id not in thread.runs:
            # A run that fails, unlike a rejection, can be looked up by a sender who was told "queued".
            busy = overflow(thread)
            asked = (command.input, command.fingerprint, command.user, command.metadata, command.options)
            draft.add(ev.RunQueued(id, *asked, parent, command.traceparent))
            if busy:
                draft.add(ev.RunFailed(id, busy))
        case Cancel() if not thread.runs[command.run].has_ended:
            endings.cancel(draft, thread.runs[command.run])
        case Answer() if found := thread.open_ask(command.waiting):
            run, step, ask = found
            draft.add(ev.StepCompleted(run.id, step.id, command.decision))
            if ask.reason in ("parked", "code_changed") and ask.origin is None and command.resolve == "fail":
                # Without its hooks: the run's code is what cannot be trusted.
                error = Failure(ask.reason, f"A person failed the run. {ask.text}")
                endings.record(draft, run, Ending("failed", error=error))
        case Signal() if command.id not in thread.runs[command.run].signalled:
            draft.add(ev.SignalReceived(command.run, command.name, command.value, command.id))
        case Returned() | Asked() | Settled():
            children.hear(draft, command)
        case Pause() if not (run := thread.runs[command.run]).is_over and not run.asking("paused"):
            text = (
                f"Paused{f' by {command.by}' if command.by else ''}{f': {command.reason}' if command.reason else '.'}"
            )
            asking.ask(draft, run, f"paused/{thread.position}", "paused", text)
        case Resume():
            while pause := thread.runs[command.run].asking("paused"):
                draft.add(ev.StepCompleted(command.run, pause.id, Decision(True, by=command.by, reason=command.reason)))
        case Wake() if command.run in thread.runs and (dormancy := thread.runs[command.run].dormancy):
            draft.add(ev.StepCompleted(command.run, dormancy, Decision(True, reason="Its parent was resumed.")))
        case Report():
            settle(draft, command)
        case Alarm() if command.run in thread.runs:
            _wake(draft, thread.runs[command.run], command)


def _wake(draft: Draft, run: RunState, alarm: Alarm) -> None:
    step = run.steps.get(alarm.step)
    if step is not None and step.due == alarm.due:
        draft.add(ev.TimerFired(run.id, step.id))
        # A signal that came first goes first, since this may be its timeout. The workflow then ends the sleep.
        if isinstance(step.effect, Sleep) and run.next_signal is None:
            draft.add(ev.StepCompleted(run.id, step.id, Value()))
        elif isinstance(step.effect, Ask) and step.effect.expires is not None:
            draft.add(ev.StepFailed(run.id, step.id, Failure(asking.EXPIRED, "Nobody answered in time.")))
    elif run.progress.alarms.get(alarm.step) == alarm.due and not run.is_over and run.leader is None:
        if alarm.step == STOP_ALARM:
            endings.stop(draft, run, "timeout")
        else:
            endings.fail(draft, run, Failure("timeout", f"The run took over its {run.options.timeout:g} s."))


def alarms(thread: Thread) -> list[Alarm]:
    """Every timer that must be set for the thread to wake when it should."""
    return [
        Alarm(run.id, step, due)
        for run in thread.started
        if run.dormancy is None
        for step, due in (*run.progress.alarms.items(), *((step.id, step.due) for step in run.own_steps))
        if due is not None
    ]


def run_id(start: Start, sequence: int, thread: Thread) -> str:
    """An imported run may have had the same sequence in another inbox."""
    ids = chain([f"inbox-{sequence}"], (f"inbox-{sequence}-{number}" for number in count(2)))
    return start.id or next(id for id in ids if id not in thread.runs)


def objection(thread: Thread, command: Command | Notice) -> Failure | None:
    """Why the thread would refuse this command now, if it would."""
    match command:
        case Start(id=str(id)) if id in thread.runs and thread.runs[id].fingerprint != command.fingerprint:
            return id_reused(id)
        case Cancel() | Pause() | Resume() | Signal() if command.run not in thread.runs:
            return Failure("not_found", f"The thread has no run {command.run!r}.")
        case Pause() if (run := thread.runs[command.run]).leader and not run.has_ended:
            return Failure("conflict", f"The run {run.id!r} has joined the run {run.leader!r}. Pause that one.")
        case Signal() if command.id not in (run := thread.runs[command.run]).signalled:
            if run.is_over:
                return Failure("conflict", f"The run {run.id!r} has ended, so it takes no signal.")
            if len(run.progress.signals) >= MAX_SIGNALS:
                return Failure("busy", f"The run has {MAX_SIGNALS} signals that it has not taken, which is the limit.")
        case Fork() if thread.runs:
            return Failure("conflict", f"The thread {thread.address.thread!r} exists. A fork needs a new one.")
        case Answer():
            return _objection_to_answer(thread, command)
    return None


def overflow(thread: Thread, on_their_way: int = 0) -> Failure | None:
    if len(thread.queue) + on_their_way < MAX_QUEUED_RUNS:
        return None
    return Failure("busy", f"The thread already has {MAX_QUEUED_RUNS} runs queued, which is the limit.")


def wrong_agent(owner: str, addressee: str) -> Failure:
    return Failure("conflict", f"The thread belongs to the agent {owner!r}. Use another thread for {addressee!r}.")


def answered_otherwise(id: str) -> Failure:
    return Failure("conflict", f"{id!r} already has a different answer.")


def id_reused(id: str) -> Failure:
    return Failure("conflict", f"The run {id!r} exists with another input, user or options. Use a new id.")


def _objection_to_answer(thread: Thread, answer: Answer) -> Failure | None:
    if answer.waiting not in thread.asked:
        return Failure("not_found", f"Nothing in the thread has waited under the id {answer.waiting!r}.")
    if found := thread.open_ask(answer.waiting):
        misfit = asking.misfit(found[2], answer.decision)
        return None if misfit is None else Failure("invalid", misfit)
    _, earlier = thread.asked[answer.waiting]
    if earlier is None:
        return Failure("conflict", f"{answer.waiting!r} no longer waits for an answer.")
    if earlier.substance != answer.decision.substance:
        return answered_otherwise(answer.waiting)
    return None


def settle(draft: Draft, report: Report) -> None:
    """Record how an attempt ended, unless that is known already."""
    run = draft.thread.runs.get(report.run)
    step = run.steps.get(report.step) if run else None
    unsure = report.error is not None and report.error.code == UNKNOWN_OUTCOME
    if (report.run, report.step, report.attempt) in draft.thread.unheard and not unsure:
        draft.add(ev.StepReportedLate(report.run, report.step, report.attempt, report.result, report.error))
        if step is None or step.state != "lost" or step.attempt != report.attempt:
            return
    elif step is None or step.state != "running" or step.attempt != report.attempt:
        return

    assert run is not None
    if report.error is not None and not unsure:
        draft.conclude(run, step, report.error)
    elif (doubt := report.error.message if report.error else _flaw_in(step, report.result)) is not None:
        draft.add(ev.StepLost(run.id, step.id, doubt))
    elif isinstance(report.result, Question):
        draft.add(ev.StepSuspended(run.id, step.id, report.result))
    elif report.result is not None:
        draft.conclude(run, step, report.result)


def _flaw_in(step: Step, result: Result | None) -> str | None:
    if isinstance(result, Question) and isinstance(step.effect, CallTool):
        return None
    if step.effect is None or not isinstance(result, RESULT_OF.get(type(step.effect), ())):
        return "Its executor sent a result of the wrong kind."
    if isinstance(result, ToolOutput) and result.patch and (flaw := state.flaw_in(result.patch)):
        return f"Its executor sent a patch that cannot be merged: {flaw}."
    return None
