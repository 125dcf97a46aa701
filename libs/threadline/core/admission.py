"""What each command does to a thread. Every one may arrive twice, and the second time changes nothing."""

from msgspec import structs

from threadline.core import endings
from threadline.core import events as ev
from threadline.core.commands import Alarm, Answer, Cancel, Command, Notice, Report, Start
from threadline.core.steps import RESULT_OF, UNKNOWN_OUTCOME, Ask, Decision
from threadline.core.thread import Draft, RunState, Step, Thread
from threadline.core.values import Failure

MAX_QUEUED_RUNS = 1000


def admit(draft: Draft, sequence: int, command: Command | Notice | Failure) -> None:
    """Apply the inbox message `sequence`. A `Failure` stands for one that could not be read."""
    thread = draft.thread
    if sequence in thread.rejections:
        return
    if isinstance(command, Start) and command.id is None:
        command = structs.replace(command, id=run_id(command, sequence))
    if error := (command if isinstance(command, Failure) else objection(thread, command)):
        draft.add(ev.CommandRejected(sequence, error))
        return
    match command:
        case Start(id=str(id)) if id not in thread.runs:
            # A run that fails, unlike a rejection, can be looked up by a sender who was told "queued".
            busy = overflow(thread)
            draft.add(
                ev.RunQueued(id, command.input, command.fingerprint, command.user, command.metadata, command.options)
            )
            if busy:
                draft.add(ev.RunFailed(id, busy))
        case Cancel() if not thread.runs[command.run].has_ended:
            endings.cancel(draft, thread.runs[command.run])
        case Answer() if found := _open_ask(thread, command.waiting):
            run, step, _ = found
            draft.add(ev.StepCompleted(run.id, step.id, command.decision))
        case Report():
            settle(draft, command)
        case Alarm():
            rested = thread.runs[command.run].steps.get(command.step) if command.run in thread.runs else None
            if rested is not None and rested.due == command.due:
                draft.add(ev.TimerFired(command.run, command.step))


def run_id(start: Start, sequence: int) -> str:
    return start.id or f"inbox-{sequence}"


def objection(thread: Thread, command: Command | Notice) -> Failure | None:
    """Why the thread would refuse this command now, if it would."""
    match command:
        case Start(id=str(id)) if id in thread.runs and thread.runs[id].fingerprint != command.fingerprint:
            return id_reused(id)
        case Cancel() if command.run not in thread.runs:
            return Failure("not_found", f"The thread has no run {command.run!r}.")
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
    if found := _open_ask(thread, answer.waiting):
        return _misfit(found[2], answer.decision)
    _, earlier = thread.asked[answer.waiting]
    if earlier is None:
        return Failure("conflict", f"{answer.waiting!r} no longer waits for an answer.")
    if earlier != answer.decision:
        return answered_otherwise(answer.waiting)
    return None


def _misfit(ask: Ask, decision: Decision) -> Failure | None:
    retry_or_fail = decision in (Decision(resolve="retry"), Decision(resolve="fail"))
    match ask.reason:
        case "approval":
            fits = decision in (Decision(approve=True), Decision(approve=False))
            form = '"approve": true or false'
        case "question":
            fits = decision.text is not None and decision == Decision(text=decision.text)
            form = '"text"'
        case "unknown_outcome":
            supplied = decision.result is not None and decision == Decision(resolve="result", result=decision.result)
            fits = retry_or_fail or supplied
            form = '"resolve": "retry" or "fail", or "resolve": "result" with a "result"'
        case "parked":
            fits, form = retry_or_fail, '"resolve": "retry" or "fail"'
    return None if fits else Failure("invalid", f"{ask.id!r} is of kind {ask.reason}. Answer it with only {form}.")


def _open_ask(thread: Thread, id: str) -> tuple[RunState, Step, Ask] | None:
    run = thread.runs[thread.asked[id][0]]
    return next(((run, step, ask) for step, ask in run.asks if ask.id == id), None)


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

    if report.error is not None:
        if unsure:
            draft.add(ev.StepLost(report.run, report.step, report.error.message))
        else:
            draft.add(ev.StepFailed(report.run, report.step, report.error))
    elif report.result is not None and step.effect and isinstance(report.result, RESULT_OF[type(step.effect)]):
        draft.add(ev.StepCompleted(report.run, report.step, report.result))
    else:
        draft.add(ev.StepLost(report.run, report.step, "Its executor sent a result of the wrong kind."))
