"""What follows a lost attempt, a run that keeps killing its worker, and one whose code has changed.

safe to repeat          tried again, up to MAX_ATTEMPTS
anything else           never tried again without a decision, which comes from the first of:
  a late report           (see `admission.settle`)
  `reconcile`             it happened, with this result; or it did not
  on_unknown="report"     the model is told
  a person                retry, fail, or this result
"""

from threadline.core import events as ev
from threadline.core.asking import ask
from threadline.core.draft import Draft
from threadline.core.messages import Text
from threadline.core.run_state import RunState, Step
from threadline.core.steps import (
    NOT_DONE,
    UNKNOWN_OUTCOME,
    Ask,
    CallTool,
    Decision,
    Reconcile,
    ToolOutput,
    needs_ticket,
)
from threadline.core.values import Failure, as_text

MAX_ATTEMPTS = 5

SHORTEST_LOOK, LONGEST_LOOK = 2.0, 300.0
"""A run whose code has changed looks again after a quarter of its wait so far, within these bounds."""


def recover(draft: Draft, run: RunState) -> None:
    for step in run.own_steps:
        if _is_moot(run, step):
            draft.add(ev.StepFailed(run.id, step.id, Failure("superseded", "The tool's own report arrived.")))
        elif step.state == "lost" and not needs_ticket(step.effect):
            if _may_retry(step):
                draft.add(ev.StepRetried(run.id, step.id, step.attempt + 1))
            else:
                error = Failure("lost", f"Gave up after {step.attempt} attempts. {_reason(step)}", retryable=True)
                draft.conclude(run, step, error)
    for step in run.own_steps:
        if step.state == "lost" and isinstance(step.effect, CallTool):
            _resolve(draft, run, step, step.effect)


def _may_retry(step: Step) -> bool:
    return step.attempt - len(step.exchanges) < MAX_ATTEMPTS


def _is_moot(run: RunState, step: Step) -> bool:
    """Whether this step inquires into an outcome that has since become known."""
    match step.effect:
        case Reconcile(of=of) | Ask(reason="unknown_outcome", of=str(of), origin=None):
            return run.steps[of].state != "lost"
    return False


def _resolve(draft: Draft, run: RunState, step: Step, call: CallTool) -> None:
    retry = ev.StepRetried(run.id, step.id, step.attempt + 1)
    if call.reconciles:
        inquiry = run.steps.get(id := f"{step.id}/reconcile/{step.attempt}")
        if inquiry is None:
            effect = Reconcile(call.toolbox, call.tool, call.arguments, step.id, step.attempt)
            return draft.add(ev.StepStarted(run.id, id, effect))
        if inquiry.is_open:
            return None
        if inquiry.result is not None:
            return draft.conclude(run, step, inquiry.result)
        if inquiry.error is not None and inquiry.error.code == NOT_DONE and _may_retry(step):
            return draft.add(retry)

    doubt = f"It is not known whether {call.tool} took effect. {_reason(step)}"
    if call.on_unknown == "report":
        return draft.conclude(run, step, Failure(UNKNOWN_OUTCOME, doubt))

    question = run.steps.get(id := f"{step.id}/unknown/{step.attempt}")
    match question and question.result:
        case None if question is None:
            ask(draft, run, id, "unknown_outcome", doubt, of=step.id, tool=call.tool, arguments=call.arguments)
        case Decision(resolve="retry"):
            draft.add(retry)
        case Decision(resolve="result", result=result):
            draft.conclude(run, step, ToolOutput((Text(as_text(result)),)))
        case Decision(resolve="fail"):
            error = Failure("declared_failed", f"A person marked this call to {call.tool} as failed.")
            draft.conclude(run, step, error)
    return None


def _reason(step: Step) -> str:
    return step.error.message if step.error else ""


def park(draft: Draft, claims: int) -> None:
    """Stop the current run until a person says otherwise, without running any of its code."""
    run = draft.thread.current
    if run is None or run.is_parked:
        return
    text = f"{claims} workers in a row stopped while they held this run. Mend the cause, then retry it."
    ask(draft, run, f"parked/{draft.thread.position}", "parked", text)


def fits_code(draft: Draft, run: RunState, agent: str, mismatch: str | None) -> bool:
    """Hold the run while there is a `mismatch` between its code and its record, and let it go once there is none."""
    question = run.asking("code_changed")
    if mismatch is None:
        if question is not None:
            draft.add(ev.StepFailed(run.id, question.id, Failure("superseded", "The code fits the record again.")))
        return True
    if question is None:
        text = f"{agent} no longer fits this run's record. {mismatch} The run then goes on by itself."
        ask(draft, run, id := f"code_changed/{draft.thread.position}", "code_changed", text)
        question = run.steps[id]
    if question.due is None:
        rest = min(max((draft.now - question.since) / 4, SHORTEST_LOOK), LONGEST_LOOK)
        draft.add(ev.TimerSet(run.id, question.id, round(draft.now + rest, 3)))
    return False


def may_move(run: RunState) -> bool:
    return not any(ask.reason in ("parked", "paused") and ask.origin is None for _, ask in run.asks)
