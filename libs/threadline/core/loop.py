"""Reason and act: from a thread's state, the next steps of its current run.

Everything is read from the fold, so a run carries on under whatever prompt, model and tools are deployed when it wakes.
"""

from threadline.core import actions, calling, endings, recovery
from threadline.core import events as ev
from threadline.core.definition import Definition
from threadline.core.messages import Message, Prompt, Text
from threadline.core.options import Complete
from threadline.core.steps import CallModel, ListTools, ModelReply
from threadline.core.thread import Draft, RunState
from threadline.core.values import Failure, digest


def advance(draft: Draft, agent: Definition, only: RunState | None = None) -> None:
    """Add events until nothing more can be decided without news from outside, or until the run `only` has ended."""
    while (run := draft.thread.current) is not None and not (only and only.has_ended):
        if run.state == "queued":
            draft.add(ev.RunStarted(run.id))
        if recovery.may_move(draft, run):
            recovery.recover(draft, run)
            calling.drop_orphans(draft, run, agent)
            action = run.options.action
            if action is None or isinstance(action, Complete):
                _take_turn(draft, run, agent, has_tools=action is None)
            else:
                actions.perform(draft, run, agent, action)
        if not run.has_ended:
            return


def _take_turn(draft: Draft, run: RunState, agent: Definition, *, has_tools: bool) -> None:
    last = run.steps.get(str(run.turn))
    if last is not None and not last.is_open:
        if not isinstance(last.result, ModelReply):
            endings.fail(draft, run, last.error or Failure("internal", "The model call left no result."))
        elif draft.thread.messages[-1].role == "assistant":
            _follow(draft, run, agent, last.result, has_tools)
    is_acting = any(step.is_open and not isinstance(step.effect, ListTools) for step in run.steps.values())
    if has_tools and not is_acting and not run.has_ended:
        calling.list_toolboxes(draft, run, agent)
    if run.is_idle:
        _reason(draft, run, agent, has_tools)


def _follow(draft: Draft, run: RunState, agent: Definition, reply: ModelReply, has_tools: bool) -> None:
    """Do what the model's last reply calls for."""
    if not reply.message.calls:
        _answer(draft, run, agent, reply)
    elif not has_tools:
        endings.fail(draft, run, Failure("invalid_output", "The model called a tool, though it was offered none."))
    elif run.turn >= agent.max_iterations:
        advice = "If its task needs more, raise max_iterations."
        message = f"{agent.name} still wanted tools after {agent.max_iterations} model calls. {advice}"
        endings.fail(draft, run, Failure("iteration_limit", message))
    else:
        calling.act_on(draft, run, agent, reply)


def _answer(draft: Draft, run: RunState, agent: Definition, reply: ModelReply) -> None:
    output: object = (text := reply.message.text)
    if run.options.output_schema is not None or agent.output_schema is not None:
        refusal = Failure("refusal", f"The model refused to answer. {text[:500]}".strip())
        output = refusal if reply.finish == "refusal" else agent.read_output(run, text)
    if not isinstance(output, Failure):
        draft.add(ev.RunCompleted(run.id, output, reply.finish))
    elif output.retryable and run.repairs < agent.max_repairs:
        request = Text(f"{output.message}\nAnswer again, with nothing but JSON that fits the schema.")
        draft.add(ev.MessageAdded(run.id, Message("user", (request,)), "repair"))
    else:
        endings.fail(draft, run, output)


def _reason(draft: Draft, run: RunState, agent: Definition, has_tools: bool) -> None:
    thread, options = draft.thread, run.options
    instruction = agent.instruction(thread, run)
    if isinstance(instruction, Failure):
        endings.fail(draft, run, instruction)
        return
    prompt = Prompt(
        model=options.model or agent.models[0],
        instruction=instruction,
        tools=agent.catalogue(thread).schemas if has_tools else (),
        params=agent.params | options.params,
        fallbacks=() if options.model else agent.models[1:],
        output_schema=agent.output_schema if options.output_schema is None else options.output_schema,
    )
    if prompt != thread.prompt:
        draft.add(ev.PromptSet(run.id, prompt))
    since = 0 if agent.use_history else run.first_message
    call = CallModel(digest((thread.prompt, thread.messages[since:])), since)
    draft.add(ev.StepStarted(run.id, str(run.turn + 1), call))
