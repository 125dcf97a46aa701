"""What a record says came from outside, and what the code did about it."""

from functools import cached_property
from typing import Any, NamedTuple, cast

from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.patches import patched
from threadline.core.run_state import CANCELLED
from threadline.core.steps import Ask, Consult, Effect, Ending, Keep, Result
from threadline.core.thread import Thread
from threadline.core.values import Failure
from threadline.past.recording import Recording
from threadline_agent.replay.acts import Act, Key, key_of


class Concluded(NamedTuple):
    """Whether hooks judge it first is for today's code to say."""

    run: str
    step: str
    outcome: Result | Failure


class Ended(NamedTuple):
    """By a person, or by the clock."""

    run: str
    ending: Ending


class Inherited(NamedTuple):
    """What happened before a fork was the doing of its source."""

    events: tuple[ev.Event, ...]


Cue = Concluded | Ended | Inherited | ev.Event


class Script:
    def __init__(self, recording: Recording) -> None:
        self.scenes: list[tuple[float, list[Cue]]] = []
        self.acts: dict[Key, Act] = {}
        self.steps: set[Key] = set()
        self.rulings: dict[Key, Result | Failure] = {}
        self.chances: dict[Key, Result] = {}
        self._recording = recording
        self._effects: dict[Key, Effect] = {}
        self._state: dict[str, Any] = {}
        for commit in recording.commits:
            if cues := self._read(commit):
                self.scenes.append((commit.at, cues))

    @cached_property
    def thread(self) -> Thread:
        """As the record leaves it."""
        return self._recording.at(self._recording.last)

    def _read(self, commit: ev.Commit) -> list[Cue]:
        events, heard, cues = commit.events, commit.heard, list[Cue]()
        inherited = heard if ev.Forked in map(type, events[:heard]) else 0
        if inherited:
            cues.append(Inherited(events[:inherited]))
        elif heard < len(events) and _parks(events):
            heard = len(events)
        for index, event in enumerate(events):
            if type(event) is ev.StepStarted:
                self._effects[event.run, event.step] = event.effect
            elif type(event) is ev.StateChanged:
                self._state = patched(self._state, event.patch)
            if index < inherited:
                continue
            if index < heard and (cue := self._cue(event)) is not None:
                cues.append(cue)
            if type(event) is ev.StepStarted:
                self.steps.add((event.run, event.step))
            elif type(event) is ev.StepCompleted and _is_chance(self._effects[event.run, event.step]):
                self.chances[event.run, event.step] = event.result
            if key := key_of(event):
                self.acts[key] = Act(cast(ev.RunEvent, event), commit.first + index, commit.at, self._state)
        return cues

    def _cue(self, event: ev.Event) -> Cue | None:
        """None for what follows from another cue."""
        match event:
            case ev.StepFailed() if event.error.code == CANCELLED and event.error.message.startswith("The run was"):
                return None
            case ev.StepCompleted() | ev.StepFailed() | ev.StepHeld():
                if type(self._effects[event.run, event.step]) is Consult:
                    self.rulings[event.run, event.step] = event.outcome
                return Concluded(event.run, event.step, event.outcome)
            case ev.StepStarted(effect=Consult(ending=Ending() as ending)):
                return Ended(event.run, ending)
            case ev.RunCompleted():
                return Ended(event.run, Ending("completed", stop_reason=event.stop_reason))
            case ev.RunFailed():
                return Ended(event.run, Ending("failed", error=event.error))
            case ev.RunCancelled():
                return Ended(event.run, Ending("cancelled"))
            case ev.StepSkipped() | ev.StateChanged() | ev.StateConflicted() | ev.CommandRejected():
                return None
        return event


def _is_chance(effect: Effect) -> bool:
    return type(effect) is Keep and effect.name in ("now", "random", "uuid")


def _parks(events: tuple[ev.Event, ...]) -> bool:
    for event in events:
        if type(event) is ev.StepStarted and type(event.effect) is Ask and event.effect.reason == "parked":
            return True
    return False


class Rehearsal(Draft):
    """A draft in which the time and chance of a workflow are what they were."""

    script: Script

    def add(self, event: ev.Event) -> None:
        chances = self.script.chances
        if chances and type(event) is ev.StepCompleted and (value := chances.get(key := (event.run, event.step))):
            recorded = self.script.acts[key].event
            if isinstance(recorded, ev.StepStarted) and recorded.effect == self._effect(event):
                event = ev.StepCompleted(*key, value)
        super().add(event)

    def _effect(self, event: ev.StepEvent) -> object:
        return self.thread.runs[event.run].steps[event.step].effect
