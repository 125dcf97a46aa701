"""Which events a reader is given, and how much of each."""

from collections.abc import Iterator

from msgspec import structs

from threadline.core import events as ev
from threadline.core.steps import Consult, Ending, ToolOutput


def told(commit: ev.Commit, *, held: bool) -> Iterator[ev.Entry]:
    """Unless `held`, what no hook has had the chance to pass is left out of its event."""
    for entry in ev.entries(commit):
        yield entry if held or (event := _passed(entry.event)) is entry.event else structs.replace(entry, event=event)


def _passed(event: ev.Event) -> ev.Event:
    match event:
        case ev.StepHeld() | ev.StepReportedLate():
            return structs.replace(event, result=None, error=None)
        case ev.StepCompleted(result=ToolOutput()) if "/reconcile/" in event.step:
            return structs.replace(event, result=ToolOutput(()))  # Its call's own end follows.
        case ev.StepStarted(effect=Consult(ending=Ending()) as hooks):
            return structs.replace(event, effect=structs.replace(hooks, ending=None))
        case ev.StepSuspended():
            return structs.replace(event, question=structs.replace(event.question, resume=None))
    return event


class Story:
    """One run's own events and, from when it joins another until it ends, that one's too."""

    def __init__(self, run: str, leader: str | None, *, held: bool) -> None:
        self._run = run
        self._leader = leader
        self._held = held

    def covers(self, run: str) -> bool:
        return run in (self._run, self._leader)

    def read(self, commit: ev.Commit) -> Iterator[ev.Entry]:
        for entry in told(commit, held=self._held):
            if isinstance(event := entry.event, ev.RunEvent) and self.covers(event.run):
                if event.run == self._run and isinstance(event, ev.RunJoined):
                    self._leader = event.leader
                elif event.run == self._run and isinstance(event, ev.RunCompleted | ev.RunFailed | ev.RunCancelled):
                    self._leader = None
                yield entry
