"""Taking in what a run's children tell it. Whatever one waits for becomes a question of the parent's too."""

from msgspec import structs

from threadline.core import events as ev
from threadline.core.commands import Asked, Returned, Settled
from threadline.core.draft import Draft
from threadline.core.messages import Text
from threadline.core.steps import CallAgent, ToolOutput, Value
from threadline.core.values import Failure, as_text

MAX_CAUSES = 8


def hear(draft: Draft, notice: Returned | Asked | Settled) -> None:
    thread = draft.thread
    if isinstance(notice, Settled):
        if found := thread.open_ask(notice.waiting):
            run, step, _ = found
            draft.conclude(run, step, notice.decision or Failure("superseded", "The child no longer waits."))
        return
    parent = thread.runs.get(notice.run)
    if parent is None or notice.step not in parent.progress.children:
        return
    call = parent.steps.get(notice.step)
    is_awaited = call is not None and call.state == "running"
    if isinstance(notice, Asked):
        if is_awaited and notice.ask.id not in thread.asked:
            ask = structs.replace(notice.ask, of=notice.step)
            draft.add(ev.StepStarted(parent.id, f"{notice.step}/asks/{ask.id}", ask))
        return
    draft.add(ev.StepCharged(parent.id, notice.step, notice.usage, notice.has_acted, notice.unsettled))
    if call is not None and is_awaited and isinstance(call.effect, CallAgent):
        draft.conclude(parent, call, _outcome(call.effect, notice))


def _outcome(call: CallAgent, notice: Returned) -> Value | ToolOutput | Failure:
    ending = notice.ending
    if ending.status == "completed":
        return Value(ending.output) if call.tool is None else ToolOutput((Text(as_text(ending.output)),))
    if (error := ending.error) is None:
        return Failure("child_cancelled", f"The run of {call.agent} was cancelled.")
    return Failure(error.code, f"{call.agent}: {error.message}", error.retryable, error.kind, bounded(error))


def bounded(error: Failure, causes: int = MAX_CAUSES) -> Failure:
    """With the first few of its causes, and the last."""
    if error.cause is None:
        return error
    if causes > 1:
        return structs.replace(error, cause=bounded(error.cause, causes - 1))
    while error.cause is not None:
        error = error.cause
    return error
