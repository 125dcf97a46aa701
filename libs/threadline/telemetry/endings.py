"""The runs and steps that a commit ends. They are reported once it is stored, so a resume repeats none of them."""

from typing import NamedTuple

from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.run_state import CANCELLED, RunState
from threadline.core.steps import Effect, Hook, Result
from threadline.core.thread import Thread
from threadline.core.values import Failure


class RunEnd(NamedTuple):
    run: RunState
    began: float
    input: object


class StepEnd(NamedTuple):
    run: RunState
    step: str
    effect: Effect
    began: float
    outcome: Result | Failure
    status: str
    """`completed`, `failed`, `cancelled`, or `lost` for an attempt whose outcome is unknown."""


class NotingDraft(Draft):
    """Looks before each event is folded in, since the fold forgets what has ended."""

    def __init__(self, thread: Thread, now: float, hooks: frozenset[Hook]) -> None:
        super().__init__(thread, now, hooks)
        self.runs: list[RunEnd] = []
        self.steps: list[StepEnd] = []

    def add(self, event: ev.Event) -> None:
        if type(event) is ev.StepCompleted:
            self._note(event, event.result, "completed")
        elif type(event) is ev.StepFailed:
            self._note(event, event.error, "cancelled" if event.error.code == CANCELLED else "failed")
        elif type(event) is ev.StepLost:
            self._note(event, Failure("lost", event.reason), "lost")
        elif type(event) is ev.RunCompleted or type(event) is ev.RunFailed or type(event) is ev.RunCancelled:
            run = self.thread.runs[event.run]
            self.runs.append(RunEnd(run, run.progress.started_at or self.now, run.input))
        elif type(event) is ev.Forked:
            self.runs, self.steps = [], []  # They ended in its source.
        super().add(event)

    def _note(self, event: ev.StepEvent, outcome: Result | Failure, status: str) -> None:
        run = self.thread.runs[event.run]
        if (step := run.steps[event.step]).effect is not None:
            self.steps.append(StepEnd(run, step.id, step.effect, step.since, outcome, status))
