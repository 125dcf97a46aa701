"""Which run of a thread moves, and what becomes of a message that finds the thread busy."""

from typing import Literal

from threadline.core import endings, recovery, state
from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.loop import actions, calling, delegation, hooks, turns
from threadline.core.loop.definition import Definition
from threadline.core.options import Complete, Options, Policy
from threadline.core.run_state import RunState
from threadline.core.steps import CallModel, Summarise
from threadline.core.values import Failure


def advance(draft: Draft, owner: Definition, only: RunState | None = None) -> None:
    """Add events until nothing more can be decided without news from outside, or until the run `only` has ended."""
    thread = draft.thread
    while (run := thread.current) is not None and not (only and only.has_ended):
        handoff, agent = thread.handoff, owner.speaker(thread)
        if recovery.may_move(run):
            _move(draft, run, agent)
        if thread.handoff is not handoff:
            draft.hooks = owner.speaker(thread).hooks
            continue
        if thread.current is run and not (len(thread.queue) > 1 and _apply_policies(draft, run, agent)):
            return


def _move(draft: Draft, run: RunState, agent: Definition) -> None:
    if run.state == "queued":
        _start(draft, run, agent)
    if agent.initial_state and not run.is_over:
        state.assign(draft, run, {k: v for k, v in agent.initial_state.items() if k not in draft.thread.state})
    state.merge(draft, run)
    if run.is_over:
        if not run.has_ended:
            hooks.finish(draft, run)
        return
    turns.drop_outdated(draft, run)
    recovery.recover(draft, run)
    state.merge(draft, run)  # A call that recovery has settled no longer holds up the changes of those after it.
    calling.drop_orphans(draft, run, agent)
    action = run.options.action
    if action is not None and not isinstance(action, Complete):
        actions.perform(draft, run, agent, action)
    elif not turns.hear_input(draft, run) or (action is None and not _is_same_kind(draft, run, agent)):
        return
    elif agent.program is not None and action is None:
        agent.program(draft, run)
    elif not _join(draft, run) and turns.finish_turn(draft, run, agent) and not delegation.change_speaker(draft, run):
        if run.is_idle and (message := _next_steer(draft, run, agent)):
            _start(draft, message, agent, "to_join")
        else:
            turns.begin_turn(draft, run, agent)


def _is_same_kind(draft: Draft, run: RunState, agent: Definition) -> bool:
    """A model would do a workflow's steps again, and a workflow a model's."""
    if agent.program is not None and run.turn == 0:
        return True  # Its replay compares each step.
    mismatch = None
    if agent.program is not None:
        mismatch = "It began as a model agent, and is now a workflow. Put the agent back."
    elif run.progress.begun:
        mismatch = "It began as a workflow, and is now a model agent. Put the workflow back."
    return recovery.fits_code(draft, run, agent.name, mismatch)


def _start(
    draft: Draft, run: RunState, agent: Definition, overtakes: Literal["to_join", "to_answer"] | None = None
) -> None:
    error = agent.check_input(run.input) if run.options.action is None else None
    if isinstance(run.options.action, Complete) and not (agent.models or run.options.model):
        error = Failure("no_model", f"{agent.name} has no model. Name one in the request.")
    if error is None and run.options.state:
        error = agent.check_state(agent.initial_state | draft.thread.state | run.options.state)
    if error is not None:
        endings.fail(draft, run, error)
        return
    is_held = "run_start" in draft.hooks and run.options.is_spoken
    stop_at = None if agent.stop_after is None else round(draft.now + agent.stop_after, 3)
    draft.add(ev.RunStarted(run.id, is_held, stop_at, overtakes))
    state.assign(draft, run, run.options.state)


def _join(draft: Draft, run: RunState) -> bool:
    """Hand the message of a run that came to steer to the run behind it, unless that one has ended meanwhile."""
    overtaken = draft.thread.started[1:] if run.progress.overtakes == "to_join" and run.turn == 0 else None
    if not overtaken or overtaken[0].is_over:
        return False
    draft.add(ev.RunJoined(run.id, overtaken[0].id))
    return True


def _policy(run: RunState, agent: Definition) -> Policy:
    return run.options.on_busy or (agent.on_busy if run.options.is_spoken else "queue")


def _next_steer(draft: Draft, leader: RunState, agent: Definition) -> RunState | None:
    """Only plain words from the same user can steer: anything else would run under another's options or identity."""
    if len(draft.thread.queue) == 1 or agent.program is not None:
        return None
    if leader.options.action is not None or leader.progress.overtakes == "to_answer":
        return None
    for run in map(draft.thread.runs.__getitem__, draft.thread.queue):
        if run.state == "queued" and _policy(run, agent) == "steer" and run.user == leader.user and not run.asks:
            options = run.options
            tools = leader.options.client_tools if options.client_tools else ()
            if options == Options(
                options.attachments, on_busy=options.on_busy, state=options.state, client_tools=tools
            ):
                return run
    return None


def _apply_policies(draft: Draft, current: RunState, agent: Definition) -> bool:
    """Says whether another run is now the current one."""
    thread = draft.thread
    waiting = [run for run in map(thread.runs.__getitem__, thread.queue[1:]) if run.state == "queued"]
    for run in waiting:
        policy = _policy(run, agent)
        if policy == "reject":
            advice = "Send the message again when it has ended."
            endings.fail(draft, run, Failure("busy", f"The thread is busy with the run {current.id!r}. {advice}", True))
        elif policy == "interrupt":
            for id in reversed(thread.queue[: thread.queue.index(run.id)]):
                if not thread.runs[id].is_over:
                    endings.cancel(draft, thread.runs[id])
    if thread.current is current and _may_be_overtaken(current) and (aside := _next_steer(draft, current, agent)):
        _start(draft, aside, agent, "to_answer")
        return True
    return thread.current is not current


def _may_be_overtaken(run: RunState) -> bool:
    # Nothing may come between a request and its reply, which a pause can leave held or lost.
    if any(isinstance(step.effect, CallModel | Summarise) for step in run.open_steps):
        return False
    return run.waits_only_for_people and run.state == "running" and not run.is_parked and not run.progress.is_held
