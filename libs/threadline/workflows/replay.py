"""Running a workflow's function against its recorded steps.

Results are handed over in the order in which they were recorded, so branches interleave as they did the first time.
Nothing new is started until the code has caught up with the record and has asked for every step in it.
"""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple

from threadline.core import endings, recovery
from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.loop import budgets, calling
from threadline.core.loop.definition import Definition
from threadline.core.run_state import RunState, Step, is_workflow_step
from threadline.core.spending import Budget
from threadline.core.steps import CallAgent, Effect, Keep, Sleep, Value
from threadline.core.values import Failure, as_text
from threadline.failures import failure_of
from threadline.replaying import REPLAYING
from threadline.tools import ToolContext
from threadline.workflows.strands import Scheduler, Strand, pause

MAX_STEPS = 50_000
"""In one run. A workflow that needs more gives parts of its work to other agents."""

Work = Callable[[ToolContext], Coroutine[Any, Any, Value | Failure]]


class Request(NamedTuple):
    label: str
    begin: Callable[[Draft, str, Budget | None], None]
    """Adds the events that start the step. If it is not there afterwards, this is called again later."""
    fits: Callable[[Effect], bool]
    spends: bool = False
    work: Work | None = None
    may_act_unseen: bool = False
    """Whether, if it is dropped before it has reported, it must be taken to have acted."""


class Replay:
    def __init__(self, run: RunState, agent: Definition, start: Callable[["Replay"], Awaitable[Any]]) -> None:
        self.run = run
        self.agent = agent
        self.scheduler = Scheduler()
        self.requests: dict[str, tuple[Strand, Request]] = {}
        """Those that a strand waits for."""
        self._unbegun: dict[str, None] = {}
        self._claimed: set[str] = set()
        self._delivered: set[str] = set()
        self._dropped: set[str] = set()
        self._patches: dict[str, bool] = {}
        self._unrecorded_patches: list[str] = []
        self._mismatch: str | None = None
        self._root = Strand(start(self), "")
        self.scheduler.ready.append(self._root)

    async def perform(self, request: Request) -> Step:
        """The step at this strand's next place, once it has ended."""
        strand = await self.scheduler.enter()
        id = strand.next_id()
        self.requests[id] = (strand, request)
        self._unbegun[id] = None
        self._claim(id)
        try:
            while id not in self._delivered or self._mismatch:
                await pause()
        finally:
            del self.requests[id]
            self._unbegun.pop(id, None)
            if id not in self._delivered:
                self._dropped.add(id)
            step = self.run.steps.get(id)
            if step is not None and (step.has_acted or (id in self._dropped and request.may_act_unseen)):
                strand.note_act()
        return self.run.steps[id]

    def _claim(self, id: str) -> None:
        """Match a request with its step, if that has begun."""
        if (step := self.run.steps.get(id)) is None:
            return
        self._claimed.add(id)
        del self._unbegun[id]
        request = self.requests[id][1]
        if step.effect is not None and not request.fits(step.effect):
            self._differ(f"Step {id} was recorded as {describe(step.effect)}, and the code now has {request.label}.")

    def is_patched(self, name: str) -> bool:
        """False if the run went past the first place that asks under code that did not. It is the same at the rest."""
        id = f"patched/{name}"
        if id not in self._patches:
            is_new = id not in self.run.steps and len(self._claimed) == self.run.progress.begun
            if (replaying := REPLAYING.get()) is not None:
                is_new = is_new and (self.run.id, id) in replaying.steps
            self._patches[id] = is_new or id in self.run.steps
            self._unrecorded_patches += [id] * is_new
        return self._patches[id]

    def work_for(self, step: str) -> Work | None:
        """The function behind a recorded step, unless the code no longer asks for that very step."""
        if step not in self.requests:
            self.catch_up()
        return self.requests[step][1].work if step in self.requests and not self._mismatch else None

    def catch_up(self) -> None:
        finished = self.run.progress.finished
        for id in list(self._unbegun):  # Another worker may have had the thread meanwhile.
            self._claim(id)
        self.scheduler.run()
        while len(self._delivered) < len(finished) and not self._mismatch:
            self._delivered.add(id := finished[len(self._delivered)])
            if id in self.requests:
                self.scheduler.ready.append(self.requests[id][0])
                self.scheduler.run()
        if len(self._claimed) < self.run.progress.begun:
            step = next(s for id, s in self.run.steps.items() if is_workflow_step(id) and id not in self._claimed)
            error = self._root.error
            how = f" It raised {failure_of(error).message[:300]}" if error else ""
            self._differ(f"Step {step.id} was recorded as {describe(step.effect)}, and the code no longer has it.{how}")

    def advance(self, draft: Draft) -> None:
        run = self.run
        while not run.is_over:
            self.catch_up()
            if not recovery.fits_code(draft, run, self.agent.name, self._mismatch):
                return
            added = len(draft.events)
            self._record(draft)
            if self._root.has_ended:
                if (error := self._root.error) is not None:
                    endings.fail(draft, run, failure_of(error))
                else:
                    endings.complete(draft, run, self._root.value)
            elif len(draft.events) == added:
                return

    def close(self) -> None:
        self.scheduler.drop(self._root)

    def _differ(self, how: str) -> None:
        self._mismatch = self._mismatch or f"{how} Put the code back, or guard the change with ctx.patched."

    def _record(self, draft: Draft) -> None:
        run = self.run
        for id in self._unrecorded_patches:
            if id not in run.steps:
                keep(draft, run, id, "patched", True)
        self._unrecorded_patches = []
        for step in run.open_steps if self._dropped else run.own_steps:
            if run.is_over or step.id not in run.open:
                continue
            if step.id.partition("/")[0] in self._dropped:
                endings.give_up(draft, run, step, "The workflow went on")
            elif step.state != "running":
                calling.follow(draft, run, self.agent, step)
        self._dropped.clear()
        # One at a time, since its taker may win a race against another that waits for a signal, or against a sleep.
        if signal := run.next_signal:
            draft.add(ev.StepCompleted(run.id, signal[0].id, Value(signal[1])))
            return
        over = [
            (step.effect.until, step.id) for step in run.own_steps if isinstance(step.effect, Sleep) and not step.due
        ]
        for _, id in sorted(over, key=lambda each: each[0]):
            draft.add(ev.StepCompleted(run.id, id, Value()))
        if self._unbegun and not run.is_over:
            self._begin(draft)

    def _begin(self, draft: Draft) -> None:
        run, budget = self.run, budgets.in_force(self.run, self.agent.budget)
        ways = sum(self.requests[id][1].spends for id in self._unbegun)
        is_short = budget is not None and budgets.is_mostly_reserved(run, budget, ways)
        for id in list(self._unbegun):
            request = self.requests[id][1]
            if run.progress.begun >= MAX_STEPS:
                endings.fail(
                    draft, run, Failure("too_many_steps", f"A workflow may have {MAX_STEPS} steps in one run.")
                )
            elif budget is None or not request.spends:
                request.begin(draft, id, None)
            elif not is_short:
                request.begin(draft, id, budgets.share(run, budget, ways))
                ways -= 1
            if run.is_over:
                return
            if id in run.steps:
                self._claimed.add(id)
                del self._unbegun[id]


def keep(draft: Draft, run: RunState, id: str, name: str, value: Any) -> None:
    draft.add(ev.StepStarted(run.id, id, Keep(name)))
    draft.add(ev.StepCompleted(run.id, id, Value(value)))


def describe(effect: Effect | None) -> str:
    if effect is None:
        return "a call that did not run"
    if isinstance(effect, CallAgent):
        return f"agent {effect.agent} with the input {as_text(effect.input)[:200]}"
    subject = next(
        (str(getattr(effect, field)) for field in ("name", "tool", "text") if getattr(effect, field, None)), ""
    )
    return f"{effect.__struct_config__.tag} {subject[:100]}".strip()
