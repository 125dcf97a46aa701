"""Giving an agent's hooks their say. Each time is a step: what they decide is recorded, and not asked again."""

from msgspec.structs import replace

from threadline.core import endings
from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.run_state import RUN_END, RunState
from threadline.core.steps import Consult, Ending, Ruling
from threadline.core.values import Failure

NO_RULING = Ruling()


def consult(draft: Draft, run: RunState, id: str, question: Consult) -> Ruling | None:
    """The ruling, if the run may go on. None while the hooks are at work, or if they ended the run."""
    ruling = hear(draft, run, id, question)
    return ruling if ruling is not None and obey(draft, run, ruling) else None


def hear(draft: Draft, run: RunState, id: str, question: Consult) -> Ruling | None:
    """A run's hooks work one at a time, so that each sees the state as the last one left it."""
    step = run.steps.get(id)
    if step is None:
        if question.phase not in draft.hooks:
            return NO_RULING
        if not any(isinstance(each.effect, Consult) for each in run.own_steps):
            draft.add(ev.StepStarted(run.id, id, question))
    elif step.error is not None and not step.is_open:
        endings.fail(draft, run, step.error)
    elif isinstance(step.result, Ruling):
        return step.result
    return None


def obey(draft: Draft, run: RunState, ruling: Ruling) -> bool:
    """Says whether the run goes on."""
    if ruling.verdict == "stop":
        endings.stop(draft, run, ruling.reason, ruling.output)
    elif ruling.verdict == "block":
        endings.fail(draft, run, Failure("blocked", ruling.reason))
    return ruling.verdict not in ("stop", "block")


def finish(draft: Draft, run: RunState) -> None:
    """Record the ending that the last hooks were shown, once they have seen it."""
    step = run.steps[RUN_END]
    if not step.is_open:
        assert isinstance(step.effect, Consult) and step.effect.ending is not None
        ruling = step.result if isinstance(step.result, Ruling) else NO_RULING
        endings.record(draft, run, _amended(step.effect.ending, ruling, step.error))


def _amended(ending: Ending, ruling: Ruling, fault: Failure | None) -> Ending:
    if ending.status == "cancelled":
        return ending
    if fault is not None:
        return Ending("failed", error=fault)
    if ending.error is not None:
        return ending if ruling.text is None else replace(ending, error=replace(ending.error, message=ruling.text))
    if ruling.verdict == "block":
        return Ending("failed", error=Failure("blocked", ruling.reason))
    return ending if ruling.output is None else replace(ending, output=ruling.output)
