"""Reason and act: from a thread's state, the next steps of its current run.

Everything is read from the fold, and the agent's definition is consulted afresh at each decision. So a run carries on
under whatever prompt, model and tools are deployed when it wakes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from threadline.core import endings, recovery
from threadline.core import events as ev
from threadline.core.catalogue import Catalogue, own_toolbox
from threadline.core.messages import Prompt, ToolCall
from threadline.core.steps import CallModel, CallTool, Decision, ListTools, ModelReply, ToolSpec
from threadline.core.thread import Draft, RunState, Step, Thread
from threadline.core.values import MAX_DEPTH, Failure, check_depth, digest
from threadline.errors import InvalidError

MAX_CALLS_PER_TURN = 128


@dataclass(frozen=True)
class Definition:
    """An agent, as the loop needs it."""

    name: str
    model: str
    instruction: Callable[[Thread, RunState], str | Failure]
    max_iterations: int
    tools: tuple[ToolSpec, ...] = ()
    toolboxes: tuple[str, ...] = ()
    params: dict[str, Any] = field(default_factory=dict)
    use_history: bool = True

    def catalogue(self, thread: Thread) -> Catalogue:
        if not self.toolboxes:
            return self._own
        listed = [(name, thread.toolboxes.get(name, ())) for name in self.toolboxes]
        return Catalogue([(own_toolbox(self.name), self.tools), *listed])

    @cached_property
    def _own(self) -> Catalogue:
        return Catalogue([(own_toolbox(self.name), self.tools)])


def advance(draft: Draft, agent: Definition, only: RunState | None = None) -> None:
    """Add events until nothing more can be decided without news from outside, or until the run `only` has ended."""
    while (run := draft.thread.current) is not None and not (only and only.has_ended):
        if run.state == "queued":
            draft.add(ev.RunStarted(run.id))
        if recovery.may_move(draft, run):
            recovery.recover(draft, run)
            _drop_orphans(draft, run, agent)
            _take_turn(draft, run, agent)
        if not run.has_ended:
            return


def _drop_orphans(draft: Draft, run: RunState, agent: Definition) -> None:
    """Stop waiting for a toolbox that the agent no longer uses."""
    for step in list(run.steps.values()):
        if step.waiting_for and isinstance(step.effect, CallTool | ListTools):
            toolbox = step.effect.toolbox
            if toolbox != own_toolbox(agent.name) and toolbox not in agent.toolboxes:
                draft.add(ev.StepFailed(run.id, step.id, Failure("cancelled", f"{toolbox} is no longer available.")))


def _take_turn(draft: Draft, run: RunState, agent: Definition) -> None:
    last = run.steps.get(str(run.turn))
    if last is not None:
        if last.is_open:
            return None
        if not isinstance(last.result, ModelReply):
            return endings.fail(draft, run, last.error or Failure("internal", "The model call left no result."))
        reply = last.result
        if not reply.message.calls:
            return draft.add(ev.RunCompleted(run.id, reply.message.text, reply.finish))
        if draft.thread.messages[-1].role == "assistant":
            if run.turn >= agent.max_iterations:
                return endings.fail(draft, run, _over_limit(agent))
            _act(draft, run, agent, reply)
    is_acting = any(step.is_open and not isinstance(step.effect, ListTools) for step in run.steps.values())
    if not is_acting and _has_tools(draft, run, agent):
        _reason(draft, run, agent)
    return None


def _over_limit(agent: Definition) -> Failure:
    return Failure(
        "iteration_limit",
        f"{agent.name} still wanted tools after {agent.max_iterations} model calls. "
        "If its task needs more, raise max_iterations.",
    )


def _has_tools(draft: Draft, run: RunState, agent: Definition) -> bool:
    """List each toolbox at the start of a run, and one that the agent has gained since when it is first missed."""
    listings: list[Step] = []
    for name in agent.toolboxes:
        known = draft.thread.toolboxes.get(name)
        if run.turn == 0 or known is None:
            if (id := f"{run.turn}/tools/{name}") not in run.steps:
                draft.add(ev.StepStarted(run.id, id, ListTools(name, None if known is None else digest(known))))
            listings.append(run.steps[id])
    if error := next((step.error for step in listings if step.state == "failed"), None):
        endings.fail(draft, run, error)
    return not run.has_ended and not any(step.is_open for step in run.steps.values())


def _reason(draft: Draft, run: RunState, agent: Definition) -> None:
    thread = draft.thread
    instruction = agent.instruction(thread, run)
    if isinstance(instruction, Failure):
        return endings.fail(draft, run, instruction)
    prompt = Prompt(agent.model, instruction, agent.catalogue(thread).schemas, agent.params)
    if prompt != thread.prompt:
        draft.add(ev.PromptSet(run.id, prompt))
    since = 0 if agent.use_history else run.first_message
    call = CallModel(digest((thread.prompt, thread.messages[since:])), since)
    return draft.add(ev.StepStarted(run.id, str(run.turn + 1), call))


def _act(draft: Draft, run: RunState, agent: Definition, reply: ModelReply) -> None:
    catalogue = agent.catalogue(draft.thread)
    for index, call in enumerate(reply.message.calls, 1):
        if (id := f"{run.turn}.{index}") in run.steps:
            continue
        approval = run.steps.get(f"{id}/approval")
        if approval is not None and approval.is_open:
            continue
        if approval is not None and approval.result != Decision(approve=True):
            effect: CallTool | Failure = Failure("denied", "A person denied this call, so it did not run.")
        else:
            effect = _prepare(call, index, reply, catalogue)

        if isinstance(effect, Failure):
            draft.add(ev.StepSkipped(run.id, id, call.name, effect))
        elif approval is None and catalogue.offers[call.name].spec.approval:
            about = (id, effect.tool, effect.arguments)
            recovery.ask(draft, run, f"{id}/approval", "approval", f"May {agent.name} call {effect.tool}?", about)
        else:
            draft.add(ev.StepStarted(run.id, id, effect))


def _prepare(call: ToolCall, index: int, reply: ModelReply, catalogue: Catalogue) -> CallTool | Failure:
    if reply.finish == "length":
        # Cut-off arguments can still be valid JSON, and a provider may have closed them, so none is trusted.
        return Failure("cut_off", "The reply reached the token limit, so this call did not run. Send less at once.")
    if reply.finish == "refusal":
        return Failure("cut_off", "The provider stopped the reply, so this call did not run.")
    if index > MAX_CALLS_PER_TURN:
        return Failure("too_many_calls", f"Only the first {MAX_CALLS_PER_TURN} calls of a reply run.")
    if call.name not in catalogue.offers:
        known = ", ".join(catalogue.offers) or "none"
        return Failure("unknown_tool", f"There is no tool {call.name[:100]!r}. The tools are: {known}.")
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any])
        check_depth("arguments", arguments)
    except msgspec.DecodeError as error:
        return Failure("invalid_arguments", f"The arguments must be one JSON object. {error}.")
    except (InvalidError, RecursionError):
        return Failure("invalid_arguments", f"The arguments nest deeper than the limit of {MAX_DEPTH} levels.")
    toolbox, spec = catalogue.offers[call.name]
    return CallTool(toolbox, spec.name, arguments, spec.idempotent, spec.on_unknown, spec.reconciles)
