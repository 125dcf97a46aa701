"""What a record says came from outside, and what the code did about it."""

from typing import NamedTuple

from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.recording import Recording
from threadline.core.run_state import CANCELLED
from threadline.core.steps import Ask, Consult, Ending, Keep, Result
from threadline.core.thread import Thread
from threadline.core.values import Failure
from threadline_agent.replay.acts import Act, Key, key_of

_CHANCES = tuple(map(Keep, ("now", "random", "uuid")))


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
        self.thread = Thread(recording.address)
        """As the record leaves it."""
        for commit in recording.commits:
            if cues := self._read(commit):
                self.scenes.append((commit.at, cues))

    def _read(self, commit: ev.Commit) -> list[Cue]:
        thread, cues, events = self.thread, list[Cue](), commit.events
        heard = len(events) if any(map(_is_parking, events)) else commit.heard
        if any(isinstance(event, ev.Forked) for event in events[:heard]):
            cues.append(Inherited(events[:heard]))
            for event in events[:heard]:
                thread.apply(event, commit.at)
            events, heard = events[heard:], 0
        for index, event in enumerate(events):
            if index < heard and (cue := self._cue(event)) is not None:
                cues.append(cue)
            if isinstance(event, ev.StepStarted):
                self.steps.add((event.run, event.step))
            elif isinstance(event, ev.StepCompleted) and thread.runs[event.run].steps[event.step].effect in _CHANCES:
                self.chances[event.run, event.step] = event.result
            thread.apply(event, commit.at)
            if key := key_of(event):
                assert isinstance(event, ev.RunEvent)
                self.acts[key] = Act(event, thread.position, commit.at, thread.state)
        return cues

    def _cue(self, event: ev.Event) -> Cue | None:
        """None for what follows from another cue."""
        match event:
            case ev.StepFailed() if event.error.code == CANCELLED and event.error.message.startswith("The run was"):
                return None
            case ev.StepCompleted() | ev.StepFailed() | ev.StepHeld():
                if isinstance(self.thread.runs[event.run].steps[event.step].effect, Consult):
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


def _is_parking(event: ev.Event) -> bool:
    return isinstance(event, ev.StepStarted) and isinstance(event.effect, Ask) and event.effect.reason == "parked"


class Rehearsal(Draft):
    """A draft in which the time and chance of a workflow are what they were."""

    script: Script

    def add(self, event: ev.Event) -> None:
        if isinstance(event, ev.StepCompleted) and (value := self.script.chances.get(key := (event.run, event.step))):
            recorded = self.script.acts[key].event
            if isinstance(recorded, ev.StepStarted) and recorded.effect == self._effect(event):
                event = ev.StepCompleted(*key, value)
        super().add(event)

    def _effect(self, event: ev.StepEvent) -> object:
        return self.thread.runs[event.run].steps[event.step].effect
