"""The events that change a tenant's schedules."""

from typing import Any, Literal, NamedTuple

from threadline.core.values import Record

Overlap = Literal["skip", "queue", "cancel", "allow"]
Missed = Literal["once", "skip"]


class Schedule(Record, frozen=True):
    """When to start an agent, and with what."""

    cron: str
    """Five fields, six with seconds first, or a word such as `@daily`."""
    input: Any
    timezone: str = "UTC"
    overlap: Overlap = "skip"
    """What a tick does while the run of an earlier one has not ended."""
    missed: Missed = "once"
    """Whether ticks that nothing was up to take lead to one late run, or to none."""
    user: str | None = None
    timeout: float | None = None
    """Seconds after which each run fails."""


class ScheduleSet(Record, frozen=True, tag="schedule.set"):
    name: str
    agent: str
    schedule: Schedule
    clock: str | None
    """The id of the one clock that may tick for it. A schedule with none is paused."""


class SchedulePaused(Record, frozen=True, tag="schedule.paused"):
    name: str


class ScheduleResumed(Record, frozen=True, tag="schedule.resumed"):
    name: str
    clock: str


class ScheduleDeleted(Record, frozen=True, tag="schedule.deleted"):
    name: str


ScheduleEvent = ScheduleSet | SchedulePaused | ScheduleResumed | ScheduleDeleted


class Scheduled(NamedTuple):
    agent: str
    schedule: Schedule
    clock: str | None


def apply(entries: dict[str, Scheduled], event: ScheduleEvent) -> None:
    if isinstance(event, ScheduleSet):
        entries[event.name] = Scheduled(event.agent, event.schedule, event.clock)
    elif isinstance(event, ScheduleDeleted):
        entries.pop(event.name, None)
    elif event.name in entries:
        clock = event.clock if isinstance(event, ScheduleResumed) else None
        entries[event.name] = entries[event.name]._replace(clock=clock)
