"""From a wish to call a tool, the model's or a client's, to the step that calls it."""

from typing import Any

import msgspec

from threadline.core import asking, deeds, endings, state
from threadline.core import events as ev
from threadline.core.catalogue import CLIENT, Catalogue, Offer
from threadline.core.draft import Draft
from threadline.core.loop import delegation, hooks
from threadline.core.loop.definition import AGENTS, ASK_HUMAN, HANDOFFS, PEOPLE, Definition
from threadline.core.messages import Text, ToolCall
from threadline.core.run_state import CANCELLED, RunState, Step, question_id
from threadline.core.steps import (
    Ask,
    CallAgent,
    CallTool,
    Consult,
    Decision,
    Fetch,
    ListTools,
    ModelReply,
    Question,
    Ruling,
    ToolOutput,
    Value,
)
from threadline.core.values import MAX_DEPTH, Failure, check_depth, digest
from threadline.errors import InvalidError

MAX_CALLS_PER_TURN = 128
MAX_QUESTIONS = 16
"""That one call of a tool may ask."""

_BEFORE_A_CALL = ("before_tool", "approval", "before_tool/edited", "question", "client")

Wish = tuple[Offer, dict[str, Any]]
"""A tool, and the arguments for it."""

_arguments = msgspec.json.Decoder(dict[str, Any])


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
    for step in run.own_steps:
        if step.waiting_for and isinstance(step.effect, CallTool | ListTools | Fetch):
            toolbox = step.effect.toolbox
            if not agent.uses(toolbox):
                draft.add(ev.StepFailed(run.id, step.id, Failure(CANCELLED, f"{toolbox} is no longer available.")))


def act_on(draft: Draft, run: RunState, agent: Definition, reply: ModelReply) -> None:
    catalogue = agent.catalogue(draft.thread).with_client_tools(run.options.client_tools)
    for index, call in enumerate(reply.message.calls, 1):
        if (step := run.steps.get(id := f"{run.turn}.{index}")) is not None:
            follow(draft, run, agent, step)
        else:
            pursue(draft, run, agent, id, call.name, _objection(index, reply) or _wish(run, call, catalogue))
        state.merge(draft, run)
        if run.is_over or (not agent.parallel_tools and (id not in run.steps or run.steps[id].is_open)):
            return


def pursue(draft: Draft, run: RunState, agent: Definition, step: str, name: str, wish: Wish | Failure) -> None:
    """Start the call as `step`, once hooks and people have agreed to it, or record why it does not run."""
    if any(each.is_open for part in _BEFORE_A_CALL if (each := run.steps.get(f"{step}/{part}"))):
        return
    if isinstance(wish, Failure):
        draft.add(ev.StepSkipped(run.id, step, name, wish))
        return
    (toolbox, spec), _ = wish
    match _permission(draft, run, agent, step, wish):
        case Failure() as refusal:
            draft.add(ev.StepSkipped(run.id, step, name, refusal))
        case ToolOutput() as result:
            draft.add(ev.StepSupplied(run.id, step, name, result))
        case dict() as agreed if toolbox == PEOPLE:
            _ask_human(draft, run, agent, step, name, agreed)
        case dict() as agreed if toolbox == CLIENT:
            _ask_client(draft, run, agent, step, name, agreed)
        case dict() as agreed if toolbox == AGENTS:
            delegation.call_as_tool(draft, run, agent, step, spec.name, agreed)
        case dict() as agreed if toolbox == HANDOFFS:
            delegation.hand_off(draft, run, step, spec.name, agreed)
        case dict() as agreed:
            rules = (spec.idempotent, spec.on_unknown, spec.reconciles, spec.keyed, spec.read_only)
            draft.add(ev.StepStarted(run.id, step, CallTool(toolbox, spec.name, agreed, *rules)))


def _permission(
    draft: Draft, run: RunState, agent: Definition, step: str, wish: Wish
) -> dict[str, Any] | ToolOutput | Failure | None:
    """The arguments to call with, or what the model gets instead. None until that is known."""
    (toolbox, spec), arguments = wish
    guard = None if spec.read_only or toolbox in (PEOPLE, CLIENT, AGENTS, HANDOFFS) else draft.thread.guard
    approval, hook = run.steps.get(f"{step}/approval"), f"{step}/before_tool"
    if approval is not None:
        if not isinstance(decision := approval.result, Decision):
            return Failure(asking.EXPIRED, "Nobody approved this call in time, so it did not run.")
        if not decision.approve:
            return Failure("denied", f"A person denied this call, so it did not run. {decision.reason or ''}".strip())
        assert isinstance(approval.effect, Ask) and approval.effect.arguments is not None
        arguments = approval.effect.arguments
        if decision.arguments is not None:
            arguments, hook = decision.arguments, f"{step}/before_tool/edited"
    if (ruling := hooks.consult(draft, run, hook, Consult("before_tool", step, spec.name, arguments))) is None:
        return None
    if ruling.verdict in ("deny", "retry"):
        return Failure("denied", f"This call was refused, so it did not run. {ruling.reason}".strip())
    if ruling.verdict == "supply":
        return ToolOutput((Text(ruling.text or ""),))
    if approval is None and ruling.arguments is not None:
        arguments = ruling.arguments  # Hooks may still refuse what a person approved, but never change it.
    if guard is not None and (earlier := deeds.recall_call(guard, spec, arguments, step)):
        assert not isinstance(earlier, Value)
        return earlier
    caution = deeds.CAUTION if guard is not None and not guard.allow_effects else ""
    if approval is not None or not (spec.approval or caution or ruling.verdict == "ask"):
        return arguments
    text = " ".join(filter(None, (f"May {agent.name} call {spec.name}?", ruling.reason, caution)))
    timeout = ruling.timeout or spec.approval_timeout or agent.approval_timeout
    asking.ask(
        draft, run, f"{step}/approval", "approval", text, of=step, tool=spec.name, arguments=arguments, timeout=timeout
    )
    return None


def _ask_human(draft: Draft, run: RunState, agent: Definition, step: str, name: str, arguments: dict[str, Any]) -> None:
    asked, question = run.steps.get(id := f"{step}/question"), arguments.get("question")
    if not isinstance(question, str) or not question.strip():
        draft.add(ev.StepSkipped(run.id, step, name, Failure("invalid_arguments", "`question` must be some text.")))
    elif asked is None:
        asking.ask(draft, run, id, "question", question, of=step, timeout=agent.approval_timeout)
    elif isinstance(asked.result, Decision) and asked.result.text is not None:
        _pass_on(draft, run, step, name, Consult("after_tool", id, ASK_HUMAN.name, arguments), asked.result)
    else:
        draft.add(ev.StepSkipped(run.id, step, name, asked.error or Failure("denied", "They declined to answer.")))


def _ask_client(
    draft: Draft, run: RunState, agent: Definition, step: str, name: str, arguments: dict[str, Any]
) -> None:
    if (asked := run.steps.get(id := f"{step}/client")) is None:
        text, timeout = f"{agent.name} waits for its client to run {name}.", agent.approval_timeout
        asking.ask(draft, run, id, "client_tool", text, of=step, tool=name, arguments=arguments, timeout=timeout)
    elif isinstance(asked.result, Decision):
        _pass_on(draft, run, step, name, Consult("after_tool", id, name, arguments), asked.result)
    else:
        error = Failure(asking.EXPIRED, "The client gave no result in time. The call may have taken effect.")
        draft.add(ev.StepSkipped(run.id, step, name, error))


def _pass_on(draft: Draft, run: RunState, step: str, name: str, judging: Consult, answer: Decision) -> None:
    """Make an answer the call's result, once hooks have seen it."""
    if (ruling := hooks.hear(draft, run, f"{step}/after_tool", judging)) is None:
        return
    text, is_error = answer.as_outcome if ruling.text is None else (ruling.text, ruling.is_error)
    if ruling.verdict == "block":
        pass
    elif is_error:
        draft.add(ev.StepSkipped(run.id, step, name, Failure("tool_error", text)))
    else:
        draft.add(ev.StepSupplied(run.id, step, name, ToolOutput((Text(text),))))
    hooks.obey(draft, run, ruling)


def follow(draft: Draft, run: RunState, agent: Definition, step: Step) -> None:
    """See to a call that has started: its tool may have a question, and hooks may have its outcome to judge."""
    if not isinstance(call := step.effect, CallTool | CallAgent):
        return
    if step.state == "suspended" and step.question is not None and isinstance(call, CallTool):
        _relay(draft, run, agent, step, call, step.question)
    elif step.state == "held":
        question = Consult("after_tool", step.id)
        if (ruling := hooks.hear(draft, run, f"{step.id}/after_tool", question)) is None:
            return
        if ruling.verdict != "block":
            draft.conclude(run, step, _judged(step, ruling))
        hooks.obey(draft, run, ruling)


def _judged(step: Step, ruling: Ruling) -> ToolOutput | Failure:
    if ruling.text is None:
        return step.error or ToolOutput(step.result.parts if isinstance(step.result, ToolOutput) else ())
    if ruling.is_error:
        return Failure(step.error.code if step.error else "tool_error", ruling.text)
    return ToolOutput((Text(ruling.text),))


def _relay(draft: Draft, run: RunState, agent: Definition, step: Step, call: CallTool, question: Question) -> None:
    asked = run.steps.get(id := question_id(step))
    if len(step.exchanges) >= MAX_QUESTIONS:
        message = f"{call.tool} asked more than {MAX_QUESTIONS} questions, and was given up. It may have taken effect."
        draft.add(ev.StepFailed(run.id, step.id, Failure("too_many_questions", message)))
    elif asked is None:
        about: dict[str, Any] = {"of": step.id, "tool": call.tool, "arguments": call.arguments}
        asking.ask(
            draft, run, id, "question", question.text, **about, schema=question.schema, timeout=agent.approval_timeout
        )
    elif not asked.is_open:
        draft.add(ev.StepRetried(run.id, step.id, step.attempt + 1))


def _objection(index: int, reply: ModelReply) -> Failure | None:
    if reply.finish in ("length", "budget"):
        # Cut-off arguments can still be valid JSON, and a provider may have closed them, so none is trusted.
        return Failure("cut_off", "The reply reached the token limit, so this call did not run. Send less at once.")
    if reply.finish == "refusal":
        return Failure("cut_off", "The provider stopped the reply, so this call did not run.")
    if index > MAX_CALLS_PER_TURN:
        return Failure("too_many_calls", f"Only the first {MAX_CALLS_PER_TURN} calls of a reply run.")
    return None


def _wish(run: RunState, call: ToolCall, catalogue: Catalogue) -> Wish | Failure:
    prompt = run.progress.prompt
    offer = catalogue.find(call.name, [tool.name for tool in prompt.tools] if prompt else None)
    if isinstance(offer, Failure):
        return offer
    try:
        arguments = _arguments.decode(call.arguments.strip() or "{}")
        check_depth("arguments", arguments)
    except msgspec.DecodeError as error:
        return Failure("invalid_arguments", f"The arguments must be one JSON object. {error}.")
    except (InvalidError, RecursionError):
        return Failure("invalid_arguments", f"The arguments nest deeper than the limit of {MAX_DEPTH} levels.")
    return offer, arguments
