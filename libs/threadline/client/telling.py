"""Which events a reader is given, and how much of each."""

from collections.abc import Iterator

from msgspec import structs

from threadline.core import events as ev


def told(commit: ev.Commit, *, held: bool) -> Iterator[ev.Entry]:
    """Unless `held`, what no hook has had the chance to pass is left out of its event."""
    for entry in ev.entries(commit):
        if not held and isinstance(entry.event, ev.StepHeld | ev.StepReportedLate):
            yield structs.replace(entry, event=structs.replace(entry.event, result=None, error=None))
        else:
            yield entry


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
