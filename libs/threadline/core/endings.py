"""Ending a run, so that no step stays open and every call in the conversation has its result."""

from threadline.core import events as ev
from threadline.core import state
from threadline.core.draft import Draft
from threadline.core.run_state import CANCELLED, RUN_END, RunState, Step
from threadline.core.steps import CallAgent, CallTool, Consult, Ending, needs_ticket
from threadline.core.values import Failure, as_text

_NOTES = {
    "completed": "[This request was stopped.]",
    "failed": "[This request failed.]",
    "cancelled": "[This request was cancelled.]",
}


def complete(draft: Draft, run: RunState, output: object, stop_reason: str = "stop") -> None:
    end(draft, run, Ending("completed", output, stop_reason))


def stop(draft: Draft, run: RunState, reason: str, output: object = None) -> None:
    """Complete a run early. Its output is by default what the model last wrote, unless that was to have a type."""
    prompt = run.progress.prompt
    if output is None and prompt is not None and prompt.output_schema is None:
        output = run.progress.said
    complete(draft, run, output, reason)


def cancel(draft: Draft, run: RunState) -> None:
    end(draft, run, Ending("cancelled"))


def fail(draft: Draft, run: RunState, error: Failure) -> None:
    end(draft, run, Ending("failed", error=error))


def end(draft: Draft, run: RunState, ending: Ending) -> None:
    """Hooks see the ending first, unless the run has not started, follows another, or may be what kills its worker."""
    if run.is_parked or "run_end" not in draft.hooks or run.state == "queued" or run.leader is not None:
        record(draft, run, ending)
    elif not run.is_over:
        _close_steps(draft, run, ending)
        draft.add(ev.StepStarted(run.id, RUN_END, Consult("run_end", ending=ending)))


def record(draft: Draft, run: RunState, ending: Ending) -> None:
    _close_steps(draft, run, ending)
    thread, followers = draft.thread, run.progress.followers
    has_spoken = run.state == "running" and run.options.is_spoken and not run.progress.is_held
    is_answered = has_spoken and ending.status == "completed" and thread.messages[-1].role == "assistant"
    note = _NOTES[ending.status] if has_spoken and not is_answered and thread.current is run else None
    if note is not None and ending.status == "completed" and run.turn == 0:
        # No model spoke, so the output is the answer. A child's thread has no later message to read it.
        note = as_text(ending.output) if run.parent is None else None
    if note is not None and (handoff := run.handoff):
        note += f" [The conversation was not handed to {handoff.agent} after all.]"
    if ending.status == "completed":
        draft.add(ev.RunCompleted(run.id, ending.output, ending.stop_reason, note))
    else:
        draft.add(ev.RunFailed(run.id, ending.error, note) if ending.error else ev.RunCancelled(run.id, note))
    for follower in map(thread.runs.__getitem__, followers):
        if not follower.has_ended:
            record(draft, follower, ending)


def _close_steps(draft: Draft, run: RunState, ending: Ending) -> None:
    state.merge(draft, run, is_last=True)
    why = "The run was cancelled" if ending.status == "cancelled" else "The run was stopped"
    calls = run.progress.calls
    for step in run.open_steps:
        give_up(draft, run, step, why)
    for index, call in enumerate(calls, 1):
        if (id := f"{run.turn}.{index}") not in run.steps:
            draft.add(ev.StepSkipped(run.id, id, call.name, Failure(CANCELLED, f"{why}, so this did not run.")))


def give_up(draft: Draft, run: RunState, step: Step, why: str) -> None:
    if step.state == "held" and isinstance(step.effect, CallTool | CallAgent):
        message = f"{why} after this had run, and its result was withheld."
    else:
        doubt = " It may have taken effect." if needs_ticket(step.effect) or isinstance(step.effect, CallAgent) else ""
        message = f"{why} before this finished.{doubt}"
    draft.add(ev.StepFailed(run.id, step.id, Failure(CANCELLED, message)))
