"""Runs that do one thing in place of the loop, with the same approvals, tickets and events."""

from threadline.core import endings
from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.loop import calling
from threadline.core.loop.definition import Definition
from threadline.core.messages import Text, flaw_in
from threadline.core.options import SetHistory, UseTool
from threadline.core.run_state import RunState, Step
from threadline.core.steps import Fetch, Fetched, ToolOutput
from threadline.core.values import Failure, as_json

STEP = "1"


def perform(draft: Draft, run: RunState, agent: Definition, action: UseTool | Fetch | SetHistory) -> None:
    if isinstance(action, SetHistory):
        draft.add(ev.HistorySet(run.id, action.messages))
        endings.complete(draft, run, None)
        return
    if STEP not in run.steps:
        if isinstance(action, UseTool):
            _use_tool(draft, run, agent, action.tool)
        elif action.toolbox in agent.toolboxes:
            draft.add(ev.StepStarted(run.id, STEP, action))
        else:
            known = ", ".join(agent.toolboxes) or "none"
            error = Failure("not_found", f"{agent.name} has no server {action.toolbox[:100]!r}. It has: {known}.")
            endings.fail(draft, run, error)
    else:
        calling.follow(draft, run, agent, run.steps[STEP])
    if (step := run.steps.get(STEP)) and not step.is_open and not run.is_over:
        _conclude(draft, run, step)


def _use_tool(draft: Draft, run: RunState, agent: Definition, name: str) -> None:
    calling.list_toolboxes(draft, run, agent)
    if run.is_idle:
        offer = agent.catalogue(draft.thread).find(name)
        calling.pursue(draft, run, agent, STEP, name, offer if isinstance(offer, Failure) else (offer, run.input))


def _conclude(draft: Draft, run: RunState, step: Step) -> None:
    match step.result:
        case ToolOutput(parts=parts) as output:
            is_text = all(isinstance(part, Text) for part in parts)
            endings.complete(draft, run, output.text if is_text else as_json(parts))
        case Fetched(messages=messages) if flaw := flaw_in(messages):
            endings.fail(draft, run, Failure("invalid_result", flaw))
        case Fetched(messages=messages, value=value):
            for message in messages:
                draft.add(ev.MessageAdded(run.id, message, "prompt"))
            endings.complete(draft, run, as_json(messages) if messages else value)
        case _:
            endings.fail(draft, run, step.error or Failure("internal", "The step left no result."))
