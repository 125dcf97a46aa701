"""Reason and act. A turn is one model call, and the tool calls in its reply."""

from functools import partial

from msgspec.structs import replace

from threadline.core import endings, window
from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.loop import budgets, calling, compaction, hooks
from threadline.core.loop.definition import Definition
from threadline.core.messages import Message, Prompt, Reasoning, Text
from threadline.core.run_state import CANCELLED, RunState, Step
from threadline.core.spending import Allowance, Budget
from threadline.core.steps import OUTDATED, OVER_BUDGET, CallModel, Consult, Fetch, ModelReply, Ruling, Summarise
from threadline.core.thread import OVERFLOW, Thread, spoken
from threadline.core.values import Failure, digest

WITHHELD = "withheld"
MAX_RECALL_CHARACTERS = 2000

_RUN_START, _TURN_START = Consult("run_start"), Consult("turn_start")
_BEFORE_MODEL, _TURN_END = Consult("before_model"), Consult("turn_end")


def hear_input(draft: Draft, run: RunState) -> bool:
    """Says whether the input is in the conversation."""
    if run.progress.is_held:
        if (ruling := hooks.consult(draft, run, "run_start", _RUN_START)) is None:
            return False
        draft.add(ev.MessageAdded(run.id, spoken(run, run.input if ruling.input is None else ruling.input), "input"))
    return True


def drop_outdated(draft: Draft, run: RunState) -> None:
    """A lost call is not sent again if the run that this one overtook has changed its request since."""
    for step in list(run.steps.values()) if run.progress.overtakes else ():
        if step.state != "lost" or not isinstance(call := step.effect, CallModel | Summarise):
            continue
        if digest(window.request(draft.thread, call)) != call.digest:
            draft.add(ev.StepFailed(run.id, step.id, Failure(OUTDATED, "The conversation has changed since.")))


def finish_turn(draft: Draft, run: RunState, agent: Definition) -> bool:
    """Do what the last model call leads to. Says whether that is all done, and another turn is due."""
    step = run.steps.get(str(run.turn))
    if step is None:
        return True
    if step.state == "held":
        _review(draft, run, agent, step)
    if step.is_open or run.is_over:
        return False
    if not isinstance(reply := step.result, ModelReply):
        return _may_try_again(draft, run, agent, step)
    if run.progress.calls:
        _act(draft, run, agent, reply)
        if run.progress.calls or run.is_over:
            return False
    if (ruling := hooks.hear(draft, run, f"{run.turn}/turn_end", _TURN_END)) is None:
        return False
    if reply.message.calls or run.progress.mended == run.turn:
        return hooks.obey(draft, run, ruling)
    return _answer(draft, run, agent, step.id, reply, ruling)


def _review(draft: Draft, run: RunState, agent: Definition, step: Step) -> None:
    ruling, reply = hooks.hear(draft, run, f"{step.id}/after_model", Consult("after_model", step.id)), step.result
    if ruling is None or not isinstance(reply, ModelReply):
        return
    if ruling.verdict in ("block", "retry"):
        draft.conclude(run, step, Failure(WITHHELD, ruling.reason))
        if ruling.verdict == "retry" and run.progress.repairs < agent.max_repairs:
            _repair(draft, run, f"Your last reply was withheld, and none of it took effect. {ruling.reason}")
        return
    if ruling.text is not None:
        # The reasoning goes too, since it may say what the text no longer does.
        rest = (part for part in reply.message.parts if not isinstance(part, Text | Reasoning))
        reply = replace(reply, message=replace(reply.message, parts=(Text(ruling.text), *rest)))
    draft.conclude(run, step, reply)
    hooks.obey(draft, run, ruling)


def _may_try_again(draft: Draft, run: RunState, agent: Definition, step: Step) -> bool:
    assert step.error is not None and isinstance(step.effect, CallModel)
    error = step.error
    if error.code == OVER_BUDGET:
        return budgets.is_topped_up(draft, run, budgets.in_force(run, agent.budget), step.id, error)
    if error.code == OVERFLOW and agent.compaction is not None and compaction.shrink(draft, run, step.effect):
        return True
    if error.code == OUTDATED or (error.code == WITHHELD and run.progress.mended == run.turn):
        return True
    endings.fail(draft, run, Failure("blocked", error.message) if error.code == WITHHELD else error)
    return False


def _act(draft: Draft, run: RunState, agent: Definition, reply: ModelReply) -> None:
    if not _has_tools(run):
        endings.fail(draft, run, Failure("invalid_output", "The model called a tool, though it was offered none."))
    elif run.progress.replies >= agent.max_iterations:
        advice = "If its task needs more, raise max_iterations."
        message = f"{agent.name} still wanted tools after {agent.max_iterations} model calls. {advice}"
        endings.fail(draft, run, Failure("iteration_limit", message))
    else:
        calling.act_on(draft, run, agent, reply)


def _answer(draft: Draft, run: RunState, agent: Definition, step: str, reply: ModelReply, ruling: Ruling) -> bool:
    """A hook that stops the run on its last turn only names the reason, unless it gives an output."""
    output: object = (text := reply.message.text)
    if run.options.output_schema is not None or agent.output_schema is not None:
        refusal = Failure("refusal", f"The model refused to answer. {text[:500]}".strip())
        output = refusal if reply.finish == "refusal" else agent.read_output(run, text)
    is_whole = reply.finish != "budget" and not isinstance(output, Failure)
    if ruling.verdict == "stop" and ruling.output is None and is_whole:
        endings.complete(draft, run, output, ruling.reason)
    elif not hooks.obey(draft, run, ruling):
        pass
    elif reply.finish == "budget":
        error = Failure(OVER_BUDGET, "The budget ran out in the middle of the answer.")
        return budgets.is_topped_up(draft, run, budgets.in_force(run, agent.budget), step, error) and _repair(
            draft, run, "Your last reply was cut off. Give it again, whole."
        )
    elif not isinstance(output, Failure):
        endings.complete(draft, run, output, reply.finish)
    elif output.retryable and run.progress.repairs < agent.max_repairs:
        return _repair(draft, run, f"{output.message}\nAnswer again, with nothing but JSON that fits the schema.")
    else:
        endings.fail(draft, run, output)
    return False


def _repair(draft: Draft, run: RunState, request: str) -> bool:
    draft.add(ev.MessageAdded(run.id, Message("user", (Text(request),)), "repair"))
    return True


def _has_tools(run: RunState) -> bool:
    """One that answers beside a waiting run has none, or it could do that run's work a second time."""
    return run.options.action is None and run.progress.overtakes != "to_answer"


def begin_turn(draft: Draft, run: RunState, agent: Definition) -> None:
    turn = run.turn + 1
    if not _is_briefed(draft, run, agent) or not hooks.consult(draft, run, f"{turn}/turn_start", _TURN_START):
        return
    if (ruling := hooks.consult(draft, run, f"{turn}/before_model", _BEFORE_MODEL)) is None:
        return
    if run.progress.reminders:
        draft.add(ev.MessageAdded(run.id, Message("user", (Text("\n\n".join(run.progress.reminders)),)), "reminder"))
    prompt = ruling.prompt if isinstance(ruling.prompt, Prompt) else prompt_of(draft.thread, run, agent)
    since = 0 if agent.use_history else run.progress.first_message
    budget, rules = budgets.in_force(run, agent.budget), agent.compaction
    if rules is None or compaction.summarise(draft, run, rules, prompt, since, partial(_allow, run, budget)):
        _call(draft, run, agent, prompt, since, budget)


def _is_briefed(draft: Draft, run: RunState, agent: Definition) -> bool:
    """Whether the run knows its tools, and has recalled what bears on its input."""
    if agent.recall is not None and (run.turn == 0 or run.turn in run.progress.handoffs):
        if (step := run.steps.get(id := f"{run.turn}/recall")) is None:
            toolbox, limit = agent.recall
            query = draft.thread.messages[run.progress.asked_at].text[:MAX_RECALL_CHARACTERS]
            draft.add(ev.StepStarted(run.id, id, Fetch(toolbox, "recall", query, {"limit": str(limit)})))
        elif step.state == "failed" and step.error is not None and step.error.code != CANCELLED:
            endings.fail(draft, run, step.error)
    if _has_tools(run) and not run.is_over:
        calling.list_toolboxes(draft, run, agent)
    return run.is_idle


def prompt_of(thread: Thread, run: RunState, agent: Definition) -> Prompt:
    """Before hooks have changed it."""
    options, recalled = run.options, run.progress.recalled
    return Prompt(
        model=options.model or agent.models[0],
        instruction=f"{agent.instruction}\n\n{recalled}".strip() if recalled else agent.instruction,
        tools=agent.catalogue(thread).with_client_tools(options.client_tools).schemas if _has_tools(run) else (),
        params=agent.params | options.params,
        fallbacks=() if options.model else agent.models[1:],
        output_schema=agent.output_schema if options.output_schema is None else options.output_schema,
    )


def _allow(run: RunState, budget: Budget | None, prompt: Prompt, messages: list[Message]) -> Allowance | None:
    return None if budget is None else budgets.allowance(run, budget, window.request_size(prompt, messages))


def _call(draft: Draft, run: RunState, agent: Definition, prompt: Prompt, since: int, budget: Budget | None) -> None:
    thread = draft.thread
    if prompt != thread.prompt:
        draft.add(ev.PromptSet(run.id, prompt))
    messages = window.visible(thread, since)
    clip = None if agent.compaction is None else compaction.clip(thread, agent.compaction, prompt, messages)
    messages = window.clipped(messages, clip)
    allowance = None
    if budget is not None:
        allowance = budgets.allowance(run, budget, budgets.most_tokens(thread, since, prompt, messages))
    call, last = CallModel(digest((thread.prompt, messages)), since, clip, allowance), run.steps.get(str(run.turn))
    if last and last.error and last.error.code == OVERFLOW and _is_futile(run, last, call):
        endings.fail(draft, run, last.error)
    else:
        draft.add(ev.StepStarted(run.id, str(run.turn + 1), call))


def _is_futile(run: RunState, overflowed: Step, call: CallModel) -> bool:
    """Whether nothing could be left out, and not for want of a summary, which may yet come."""
    has_tried = f"{run.turn + 1}/summary/1" in run.steps
    return isinstance(overflowed.effect, CallModel) and overflowed.effect.digest == call.digest and not has_tried
