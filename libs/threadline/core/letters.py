"""What a run's events call for in the threads of its parent and its children. `children` takes them in.

The fold puts letters in the thread's outbox. The owner sends them after the commit, and lets go of the thread only in a
later one. A new owner sends them again, so each may arrive twice. Those to one thread arrive in order.
"""

from msgspec import structs

from threadline.core import events as ev
from threadline.core.commands import Answer, Asked, Cancel, Letter, Returned, Settled, Spawn, Start, Wake
from threadline.core.deeds import for_a_child
from threadline.core.options import Guard, Options, Parent
from threadline.core.run_state import DORMANT, RunState, Step
from threadline.core.spending import NO_SHARE
from threadline.core.steps import Ask, CallAgent, Decision, Ending, Origin

_SENDER = ""
"""Stands for the thread's agent, which events do not name."""


def signed(letter: Letter, agent: str) -> Letter:
    match content := letter.content:
        case Spawn():
            content = Spawn(content.start, structs.replace(content.parent, agent=agent))
        case Asked(ask=Ask(origin=Origin() as origin)) if origin.agent == _SENDER:
            ask = structs.replace(content.ask, origin=structs.replace(origin, agent=agent))
            content = structs.replace(content, ask=ask)
    return structs.replace(letter, content=content)


def for_child(run: RunState, step: Step, thread: str, guard: Guard | None) -> Letter:
    call = step.effect
    assert isinstance(call, CallAgent)
    options = Options(budget=call.budget, timeout=call.timeout)
    start = Start(call.input, call.thread, run.user, run.metadata, options, run.traceparent)
    depth = run.parent.depth + 1 if run.parent else 1
    return Letter(
        call.agent, call.thread, Spawn(start, Parent(_SENDER, thread, run.id, step.id, depth, for_a_child(guard)))
    )


def for_step(run: RunState, step: Step, event: ev.StepEvent, thread: str, guard: Guard | None) -> list[Letter]:
    """For a step that has just begun or ended."""
    effect, parent, letters = step.effect, run.parent, []
    has_begun = isinstance(event, ev.StepStarted)
    if isinstance(effect, CallAgent):
        if has_begun:
            letters.append(for_child(run, step, thread, guard))
        elif step.id in run.progress.children:
            letters.append(Letter(effect.agent, effect.thread, Cancel(effect.thread)))
    elif step.id.startswith(DORMANT):
        for each in run.open_steps if step.state == "completed" else ():
            if isinstance(call := each.effect, CallAgent) and each.id in run.progress.children:
                letters += [for_child(run, each, thread, guard), Letter(call.agent, call.thread, Wake(call.thread))]
    elif isinstance(effect, Ask):
        decision = step.result if isinstance(step.result, Decision) else None
        if decision and effect.origin and isinstance(child := run.steps[str(effect.of)].effect, CallAgent):
            letters.append(Letter(child.agent, child.thread, Answer(effect.id, *structs.astuple(decision))))
        if parent is not None:
            ask = structs.replace(effect, origin=effect.origin or Origin(_SENDER, thread, run.id))
            news = Asked(parent.run, parent.step, ask) if has_begun else Settled(effect.id, decision)
            letters.append(Letter(parent.agent, parent.thread, news))
    return letters


def for_ending(run: RunState, parent: Parent, ending: Ending) -> Letter:
    progress = run.progress
    # A child that was cancelled may have acted, for all that this run knows.
    has_acted = progress.has_acted or bool(progress.children)
    if has_acted and ending.error is not None:
        ending = structs.replace(ending, error=structs.replace(ending.error, retryable=False))
    unsettled = sum(progress.reserved.values(), NO_SHARE)
    return Letter(
        parent.agent, parent.thread, Returned(parent.run, parent.step, ending, run.usage, has_acted, unsettled)
    )
