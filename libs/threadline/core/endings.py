"""Ending a run early, so that no step stays open and every call in the conversation has its result."""

from threadline.core import events as ev
from threadline.core.steps import needs_ticket
from threadline.core.thread import CANCELLED, Draft, RunState
from threadline.core.values import Failure


def cancel(draft: Draft, run: RunState) -> None:
    _close_steps(draft, run, "The run was cancelled")
    draft.add(ev.RunCancelled(run.id, _note(run, "[This request was cancelled.]")))


def fail(draft: Draft, run: RunState, error: Failure) -> None:
    _close_steps(draft, run, "The run was stopped")
    draft.add(ev.RunFailed(run.id, error, _note(run, "[This request failed.]")))


def _note(run: RunState, text: str) -> str | None:
    return text if run.state == "running" and run.options.is_spoken else None


def _close_steps(draft: Draft, run: RunState, why: str) -> None:
    if run.state == "queued":
        return
    calls = draft.thread.open_calls
    for step in list(run.steps.values()):
        if step.is_open:
            doubt = " It may have taken effect." if needs_ticket(step.effect) else ""
            draft.add(ev.StepFailed(run.id, step.id, Failure(CANCELLED, f"{why} before this finished.{doubt}")))
    for index, call in enumerate(calls, 1):
        if (id := f"{run.turn}.{index}") not in run.steps:
            draft.add(ev.StepSkipped(run.id, id, call.name, Failure(CANCELLED, f"{why}, so this did not run.")))
