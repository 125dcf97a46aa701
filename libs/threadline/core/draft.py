"""Where decisions put their events."""

from threadline.core import events as ev
from threadline.core.run_state import RunState, Step
from threadline.core.steps import CallAgent, CallModel, CallTool, Hook, Result
from threadline.core.thread import Thread
from threadline.core.values import Failure


class Draft:
    """The events of the next commit. Each is folded in at once, so a decision sees those before it.

    If the commit is then lost, the fold is wrong, and must be thrown away. `hooks` are those that today's code has.
    """

    def __init__(self, thread: Thread, now: float, hooks: frozenset[Hook] = frozenset()) -> None:
        self.thread = thread
        self.now = now
        self.hooks = hooks
        self.events: list[ev.Event] = []
        self.heard = 0
        """How many of them came from outside, before any decision."""

    def add(self, event: ev.Event) -> None:
        self.thread.apply(event, self.now)
        self.events.append(event)

    def conclude(self, run: RunState, step: Step, outcome: Result | Failure) -> None:
        """End a step, or hold its outcome for the hooks that judge it."""
        if self.hooks and step.state != "held" and self._is_judged(step, outcome):
            result, error = (None, outcome) if isinstance(outcome, Failure) else (outcome, None)
            self.add(ev.StepHeld(run.id, step.id, result, error))
        elif isinstance(outcome, Failure):
            self.add(ev.StepFailed(run.id, step.id, outcome))
        else:
            self.add(ev.StepCompleted(run.id, step.id, outcome))

    def _is_judged(self, step: Step, outcome: Result | Failure) -> bool:
        if isinstance(step.effect, CallModel):
            return "after_model" in self.hooks and not isinstance(outcome, Failure)
        return (
            isinstance(step.effect, CallTool | CallAgent)
            and step.effect.tool is not None
            and "after_tool" in self.hooks
        )
