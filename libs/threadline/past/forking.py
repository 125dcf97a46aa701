"""The first events of a fork: its source's up to a point, as the new thread would have had them.

They are one commit, so no thread is ever half a fork. `core.deeds` has what keeps it from acting twice.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

import msgspec
from msgspec.structs import replace

from threadline.core import deeds, state, steps
from threadline.core import events as ev
from threadline.core.commands import Fork, Start
from threadline.core.draft import Draft
from threadline.core.messages import NO_USAGE, Message, Text
from threadline.core.options import Deed, Guard
from threadline.core.run_state import RunState, Step
from threadline.core.steps import OUTDATED, Result
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure, as_text
from threadline.errors import InvalidError, TooLargeError
from threadline.past.recording import Recording

_ENDS = (ev.StepCompleted, ev.StepFailed, ev.StepHeld, ev.StepSupplied, ev.StepSkipped)
_WITH_RESULTS = (steps.CallTool, steps.CallAgent, steps.Compute)


def opening(source: Recording, done: Mapping[str, Sequence[Deed]], fork: Fork, address: Address, now: float) -> Draft:
    """`done` holds the side effects of the source and of all below it."""
    if sum(map(len, done.values())) > deeds.MAX_DEEDS:
        raise TooLargeError(f"A thread can be forked if it has had at most {deeds.MAX_DEEDS} side effects.")
    guard = Guard({name: tuple(each) for name, each in done.items()}, fork.allow_effects)
    chosen = source.entry(source.last if fork.at is None else fork.at)
    events, edited = [entry.event for entry in islice(source.entries(), chosen.id)], None
    if fork.message is not None:
        events = _with_message(events, fork.message)
    elif fork.result is not None:
        events, edited = _before_result(events, is_named=fork.at is not None)
    else:
        events += _rest_of_the_act(source, chosen.id)
    there = source.at(len(events))
    draft, followed = Draft(Thread(address), now), followed_run(there, fork)
    for event in events:
        if isinstance(event, ev.RunQueued) and followed and event.run == followed.id and followed.state == "queued":
            # It has yet to set the keys that it was sent with, which must not undo the fork's.
            edits = {key: fork.state.get(key, value) for key, value in event.options.state.items()}
            event = replace(event, options=replace(event.options, state=edits))
        if not _is_an_unused_approval(event, there, guard):
            draft.add(_moved(event, there, address, now - chosen.at))
    if edited is not None:
        _supply(draft, edited, fork.result)
    for run in draft.thread.started:
        for step in run.open_steps:
            _cut_off(draft, run, step, guard)
    draft.add(ev.Forked(source.address.thread, len(events), guard))
    if not draft.thread.runs:
        raise InvalidError(f"The thread had no run by event {chosen.id}. Choose a later one.")
    state.assign(draft, draft.thread.current or next(reversed(draft.thread.runs.values())), fork.state)
    return draft


def followed_run(thread: Thread, fork: Fork) -> RunState | None:
    """The one whose message is edited, or that is under way, or else the last."""
    last = next(reversed(thread.runs.values()), None)
    return last if fork.message is not None else thread.current or last


def _rest_of_the_act(source: Recording, id: int) -> list[ev.Event]:
    """Some events mean nothing without the next, such as the start of a sleep without its timer."""
    commit = next(commit for commit in reversed(source.commits) if commit.first <= id and commit.events)
    events, rest = commit.events[id - commit.first :], list[ev.Event]()
    for last, event in pairwise(events):
        is_same_step = isinstance(last, ev.StepEvent) and isinstance(event, ev.StepEvent) and last.step == event.step
        is_instant = isinstance(last, ev.StepStarted) and isinstance(last.effect, steps.Keep | steps.HandOff)
        is_news = isinstance(last, ev.StepCharged | ev.StepReportedLate | ev.TimerFired)
        is_first_state = isinstance(last, ev.RunStarted) and isinstance(event, ev.StateChanged)
        if not (is_first_state or (is_same_step and (is_instant or is_news or isinstance(event, ev.TimerSet)))):
            break
        rest.append(event)
    return rest


def _with_message(events: list[ev.Event], message: Any) -> list[ev.Event]:
    for index, event in reversed(list(enumerate(events))):
        if isinstance(event, ev.RunQueued) and event.options.is_spoken:
            fingerprint = Start(message, user=event.user, options=event.options).fingerprint
            return [*events[:index], replace(event, input=message, fingerprint=fingerprint)]
    raise InvalidError(f"There is no message to edit up to event {len(events)}.")


def _before_result(events: list[ev.Event], *, is_named: bool) -> tuple[list[ev.Event], ev.StepEvent]:
    """A model's reply is edited only if its own event is named."""
    effects = {(event.run, event.step): event.effect for event in events if isinstance(event, ev.StepStarted)}
    for index, event in reversed(list(enumerate(events))):
        if isinstance(event, (ev.StepStarted, *_ENDS)):
            effect = effects.get((event.run, event.step))
            is_reply = isinstance(effect, steps.CallModel | steps.Generate) and is_named and index == len(events) - 1
            if effect is None or is_reply or isinstance(effect, _WITH_RESULTS):
                return events[: index + isinstance(event, ev.StepStarted)], event
    raise InvalidError(f"There is no result to edit up to event {len(events)}.")


def _supply(draft: Draft, edited: ev.StepEvent, value: Any) -> None:
    text = (Text(as_text(value)),)
    if isinstance(edited, ev.StepSupplied | ev.StepSkipped):
        draft.add(ev.StepSupplied(edited.run, edited.step, edited.tool, steps.ToolOutput(text)))
        return
    match draft.thread.runs[edited.run].steps[edited.step].effect:
        case steps.CallModel() | steps.Generate():
            result: Result = steps.ModelReply(Message("assistant", text), "stop", NO_USAGE)
        case steps.CallTool() | steps.CallAgent(tool=str()):
            result = steps.ToolOutput(text)
        case _:
            result = steps.Value(_typed(value, edited))
    draft.add(ev.StepCompleted(edited.run, edited.step, result))


def _typed(value: Any, edited: ev.StepEvent) -> Any:
    """Text is read as JSON, unless it takes the place of text."""
    old = edited.result if isinstance(edited, ev.StepCompleted) else None
    if isinstance(value, str) and not (isinstance(old, steps.Value) and isinstance(old.value, str)):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _is_an_unused_approval(event: ev.Event, there: Thread, guard: Guard) -> bool:
    """It was given for the source, which may yet use it. So the fork asks for its own."""
    if not isinstance(event, ev.StepCompleted) or not event.step.endswith("/approval") or guard.allow_effects:
        return False
    run, decision = there.runs[event.run], event.result
    asked = run.steps.get(event.step)
    if asked is None or event.step.removesuffix("/approval") in run.steps or not isinstance(asked.effect, steps.Ask):
        return False
    assert isinstance(decision, steps.Decision)
    call = steps.CallTool("", asked.effect.tool or "", decision.arguments or asked.effect.arguments or {})
    return bool(decision.approve) and deeds.recall(guard, call, "") is None


def _moved(event: ev.Event, there: Thread, address: Address, later: float) -> ev.Event:
    """Questions and children get names of their own, and what was left of a time limit is left again."""
    match event:
        case ev.RunQueued():
            return replace(event, parent=None, traceparent=None)
        case ev.RunStarted(stop_at=float(due)):
            return replace(event, stop_at=round(due + later, 3))
        case ev.StepStarted(effect=steps.Ask() as ask):
            expires = None if ask.expires is None else round(ask.expires + later, 3)
            return replace(event, effect=replace(ask, id=address.key(event.run, event.step)[:16], expires=expires))
        case ev.TimerSet() if event.step in (run := there.runs[event.run]).open:
            is_ask = isinstance(run.steps[event.step].effect, steps.Ask)
            return replace(event, due=round(event.due + later, 3)) if is_ask else event
        case ev.StepStarted(effect=steps.CallAgent() as call) if event.step in there.runs[event.run].open:
            return replace(event, effect=replace(call, thread=address.child(event.run, event.step)))
    return event


def _cut_off(draft: Draft, run: RunState, step: Step, guard: Guard) -> None:
    """What the source had under way reports to the source."""
    effect = step.effect
    if isinstance(effect, steps.Ask):
        about = run.steps.get(effect.of or "")
        if effect.origin is not None or (about is not None and isinstance(about.effect, steps.CallTool)):
            draft.add(ev.StepFailed(run.id, step.id, Failure("superseded", "The thread was forked.")))
    elif step.state == "held":
        pass
    elif isinstance(effect, steps.CallTool | steps.Compute) and (outcome := deeds.recall(guard, effect, step.id)):
        draft.conclude(run, step, outcome)
    elif isinstance(effect, steps.CallModel):
        draft.add(ev.StepFailed(run.id, step.id, Failure(OUTDATED, "The thread was forked.")))
    elif isinstance(effect, steps.Sent) and step.state == "running":
        draft.add(ev.StepLost(run.id, step.id, "The thread was forked."))
