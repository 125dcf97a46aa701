"""From a wish to call a tool, the model's or a client's, to the step that calls it."""

from typing import Any

import msgspec

from threadline.core import endings, recovery
from threadline.core import events as ev
from threadline.core.catalogue import Catalogue, Offer, own_toolbox
from threadline.core.definition import Definition
from threadline.core.messages import ToolCall
from threadline.core.steps import CallTool, Decision, Fetch, ListTools, ModelReply
from threadline.core.thread import CANCELLED, Draft, RunState
from threadline.core.values import MAX_DEPTH, Failure, check_depth, digest
from threadline.errors import InvalidError

MAX_CALLS_PER_TURN = 128

Wish = tuple[Offer, dict[str, Any]]
"""A tool, and the arguments for it."""


def list_toolboxes(draft: Draft, run: RunState, agent: Definition) -> None:
    """Each at the start of a run, and one that the agent has gained since when it is first missed."""
    for name in agent.toolboxes:
        known = draft.thread.toolboxes.get(name)
        if run.turn == 0 or known is None:
            step = run.steps.get(id := f"{run.turn}/tools/{name}")
            if step is None:
                draft.add(ev.StepStarted(run.id, id, ListTools(name, None if known is None else digest(known))))
            elif step.state == "failed" and step.error:
                endings.fail(draft, run, step.error)
                return


def drop_orphans(draft: Draft, run: RunState, agent: Definition) -> None:
    """Stop waiting for a toolbox that the agent no longer uses."""
    for step in list(run.steps.values()):
        if step.waiting_for and isinstance(step.effect, CallTool | ListTools | Fetch):
            toolbox = step.effect.toolbox
            if toolbox != own_toolbox(agent.name) and toolbox not in agent.toolboxes:
                draft.add(ev.StepFailed(run.id, step.id, Failure(CANCELLED, f"{toolbox} is no longer available.")))


def act_on(draft: Draft, run: RunState, agent: Definition, reply: ModelReply) -> None:
    catalogue = agent.catalogue(draft.thread)
    for index, call in enumerate(reply.message.calls, 1):
        if (id := f"{run.turn}.{index}") not in run.steps:
            pursue(draft, run, agent, id, call.name, _objection(index, reply) or _wish(call, catalogue))


def pursue(draft: Draft, run: RunState, agent: Definition, step: str, name: str, wish: Wish | Failure) -> None:
    """Start the call as `step`, ask for its approval first, or record why it does not run."""
    approval = run.steps.get(f"{step}/approval")
    if approval is not None and approval.is_open:
        return
    if approval is not None and approval.result != Decision(approve=True):
        wish = Failure("denied", "A person denied this call, so it did not run.")
    if isinstance(wish, Failure):
        draft.add(ev.StepSkipped(run.id, step, name, wish))
        return
    (toolbox, spec), arguments = wish
    if approval is None and spec.approval:
        question = f"May {agent.name} call {spec.name}?"
        recovery.ask(draft, run, f"{step}/approval", "approval", question, (step, spec.name, arguments))
    else:
        effect = CallTool(toolbox, spec.name, arguments, spec.idempotent, spec.on_unknown, spec.reconciles)
        draft.add(ev.StepStarted(run.id, step, effect))


def _objection(index: int, reply: ModelReply) -> Failure | None:
    if reply.finish == "length":
        # Cut-off arguments can still be valid JSON, and a provider may have closed them, so none is trusted.
        return Failure("cut_off", "The reply reached the token limit, so this call did not run. Send less at once.")
    if reply.finish == "refusal":
        return Failure("cut_off", "The provider stopped the reply, so this call did not run.")
    if index > MAX_CALLS_PER_TURN:
        return Failure("too_many_calls", f"Only the first {MAX_CALLS_PER_TURN} calls of a reply run.")
    return None


def _wish(call: ToolCall, catalogue: Catalogue) -> Wish | Failure:
    offer = catalogue.find(call.name)
    if isinstance(offer, Failure):
        return offer
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any])
        check_depth("arguments", arguments)
    except msgspec.DecodeError as error:
        return Failure("invalid_arguments", f"The arguments must be one JSON object. {error}.")
    except (InvalidError, RecursionError):
        return Failure("invalid_arguments", f"The arguments nest deeper than the limit of {MAX_DEPTH} levels.")
    return offer, arguments
