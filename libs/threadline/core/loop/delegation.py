"""Giving work to another agent: as a child run, or by handing it the thread."""

from typing import Any

from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.loop import budgets
from threadline.core.loop.definition import TRANSFER, Definition
from threadline.core.messages import Text
from threadline.core.run_state import TIMEOUT_ALARM, RunState
from threadline.core.spending import Budget
from threadline.core.steps import CallAgent, HandOff, ToolOutput
from threadline.core.values import Failure

MAX_DEPTH = 16
"""Of children below children."""

MAX_HANDOFFS = 8
"""In one run."""


def start_child(
    draft: Draft, run: RunState, step: str, agent: str, input: Any, budget: Budget | None, tool: str | None = None
) -> None:
    if run.parent is not None and run.parent.depth >= MAX_DEPTH:
        error = Failure("too_deep", f"{agent} was not started: agents may call each other {MAX_DEPTH} levels deep.")
        draft.add(ev.StepSkipped(run.id, step, tool or agent, error))
        return
    deadline = run.progress.alarms.get(TIMEOUT_ALARM)
    timeout = None if deadline is None else round(max(deadline - draft.now, 0.001), 3)
    thread = draft.thread.address.child(run.id, step)
    draft.add(ev.StepStarted(run.id, step, CallAgent(agent, thread, input, budget, timeout, tool)))


def call_as_tool(
    draft: Draft, run: RunState, agent: Definition, step: str, name: str, arguments: dict[str, Any]
) -> None:
    """The budget is split evenly among the turn's calls to agents that have yet to start."""
    if arguments.keys() != {"input"}:
        error = Failure("invalid_arguments", "Give the agent one argument, `input`.")
        draft.add(ev.StepSkipped(run.id, step, name, error))
        return
    offers = agent.catalogue(draft.thread).offers
    ways = sum(
        f"{run.turn}.{index}" not in run.steps and call.name in offers and offers[call.name].spec in agent.delegates
        for index, call in enumerate(run.progress.calls, 1)
    )
    budget = budgets.in_force(run, agent.budget)
    share = None if budget is None else budgets.share(run, budget, max(ways, 1) if agent.parallel_tools else 1)
    start_child(draft, run, step, name, arguments["input"], share, name)


def hand_off(draft: Draft, run: RunState, step: str, name: str, arguments: dict[str, Any]) -> None:
    """Of several in one turn, the first that is allowed takes effect."""
    if (chosen := run.handoff) is not None:
        refusal = Failure("already_handed_off", f"The conversation goes to {chosen.agent}, so this did not run.")
    elif len(run.progress.handoffs) >= MAX_HANDOFFS:
        refusal = Failure("too_many_handoffs", f"This request has been handed off {MAX_HANDOFFS} times. Answer it now.")
    else:
        target = name.removeprefix(TRANSFER)
        draft.add(ev.StepStarted(run.id, step, HandOff(target, arguments.get("context"))))
        told = Text(f"The conversation now belongs to {target}. You are {target}: carry on with the user's request.")
        draft.add(ev.StepCompleted(run.id, step, ToolOutput((told,))))
        return
    draft.add(ev.StepSkipped(run.id, step, name, refusal))


def change_speaker(draft: Draft, run: RunState) -> bool:
    """Between turns. Says whether another agent now answers."""
    if (chosen := run.handoff) is None:
        return False
    draft.add(ev.HandedOff(run.id, chosen.agent, chosen.context))
    return True
