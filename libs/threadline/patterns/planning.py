"""An orchestrator: a model plans tasks for agents, and writes the answer from their results."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from threadline.composition.parts import Partlike
from threadline.errors import SetupError
from threadline.patterns import wording
from threadline.patterns.deciding import by_name, check_choice, decide, roster, with_roster
from threadline.patterns.pattern import Arrow, Known, Pattern, check_bound, unfit_for_text
from threadline.workflows.context import WorkflowContext

MAX_STEPS = 20
"""In a full plan."""
MAX_TASKS = 10
"""In one step. A replay checks recorded plans against both limits, so neither can change under running work."""

_INSTRUCTION = "You meet a request by giving tasks to agents, and then answer it from their results."
_TASKS = '"tasks": [{"agent": "its exact name", "task": "what it must do"}]'
_RULES = f"A step has up to {MAX_TASKS} tasks, which run at once and see the results of earlier steps."
_PLAN = f'Plan up to {MAX_STEPS} steps. {_RULES} Answer with nothing but JSON: {{"steps": [{{{_TASKS}}}]}}'
_NEXT = f"Plan the next step. {_RULES} Answer with nothing but JSON: {{{_TASKS}}}, with no tasks if the work is done."
_SUM_UP = "The planning is over. Answer the request from these results."
_CUT_SHORT = "The work was stopped at its limit of steps, so say what may be missing."


class Task(BaseModel):
    agent: str
    task: str = Field(min_length=1)


class Step(BaseModel):
    tasks: list[Task]


class Plan(BaseModel):
    steps: list[Step]


def orchestrator(
    agents: Sequence[Partlike],
    *,
    plan_type: Literal["full", "iterative"] = "full",
    plan_iterations: int = 5,
    instruction: str = "",
    model: str | None = None,
    max_repairs: int = 2,
) -> Pattern[Any, str]:
    """A full plan is made at the start. An iterative one is made a step at a time, for up to `plan_iterations`."""
    named = by_name("orchestrator", agents)
    if plan_type not in ("full", "iterative"):
        raise SetupError("orchestrator: plan_type must be full or iterative.")
    check_bound("orchestrator", "plan_iterations", plan_iterations, 1)
    check_bound("orchestrator", "max_repairs", max_repairs)

    async def run(ctx: WorkflowContext, request: Any) -> str:
        choices = await roster(ctx, named)
        system = with_roster(instruction or _INSTRUCTION, choices)
        ask = partial(decide, ctx, "plan", instruction=system, model=model, repairs=max_repairs)
        done: list[tuple[Task, Any]] = []

        def prompt(question: str) -> str:
            work = (
                f"{wording.tagged('task', task.task, task.agent)}\n{wording.tagged('response', output, task.agent)}"
                for task, output in done
            )
            return "\n\n".join([wording.tagged("request", request), *work, question])

        async def carry_out(step: Step, status: str) -> None:
            await ctx.status("plan", status)
            answers = [(task.agent, output) for task, output in done]
            calls = (
                ctx.call(named[each.agent], wording.assignment(request, answers, each.task)) for each in step.tasks
            )
            done.extend(zip(step.tasks, await ctx.gather(*calls), strict=True))

        is_cut_short = False
        if plan_type == "full":
            plan = await ask(prompt(_PLAN), Plan, lambda plan: _check_plan(plan, choices))
            for number, step in enumerate(plan.steps, 1):
                await carry_out(step, f"step {number} of {len(plan.steps)}")
        else:
            for number in range(1, plan_iterations + 1):
                step = await ask(prompt(_NEXT), Step, lambda step: _check_step(step, choices))
                if not step.tasks:
                    break
                await carry_out(step, f"step {number}")
            else:
                is_cut_short = True
        await ctx.status("plan", "stopped at its limit" if is_cut_short else "done")
        question = f"{_SUM_UP} {_CUT_SHORT}" if is_cut_short else _SUM_UP
        return await ctx.model(prompt(question), instruction=system, model=model)

    def misfits(known: Known) -> Iterable[str | None]:
        return (unfit_for_text(agent, known) for agent in named.values())

    after = "sum up" if plan_type == "full" else "plan"
    arrows = [Arrow(None, "plan"), Arrow("sum up", None)]
    arrows += [each for index in range(len(named)) for each in (Arrow("plan", index, "task"), Arrow(index, after))]
    arrows += [Arrow("plan", "sum up", "done")] * (plan_type == "iterative")
    return Pattern("orchestrator", run, [*named.values()], arrows, misfits, needs_model=model is None, output=str)


def _check_plan(plan: Plan, choices: Mapping[str, str]) -> None:
    if len(plan.steps) > MAX_STEPS:
        raise ValueError(f"The plan has {len(plan.steps)} steps, and the limit is {MAX_STEPS}.")
    for step in plan.steps:
        _check_step(step, choices)


def _check_step(step: Step, choices: Mapping[str, str]) -> None:
    if len(step.tasks) > MAX_TASKS:
        raise ValueError(f"A step has {len(step.tasks)} tasks, and the limit is {MAX_TASKS}.")
    for task in step.tasks:
        check_choice(task.agent, choices)
