"""What the built-in workflows of schedules take, and what a schedule last did."""

from typing import Any

import msgspec

from threadline.core.values import Record, digest
from threadline.store import Store
from threadline.store.journals import Place
from threadline.store.schedules import ScheduleResumed, ScheduleSet


class Later(Record, frozen=True):
    agent: str
    input: Any
    at: float | None = None
    delay: float | None = None


class Leg(Record, frozen=True):
    """A stretch of a clock's life, which is one run on a thread of its own."""

    name: str
    clock: str
    after: float
    """Ticks up to this time are done with."""
    number: int = 1
    event: ScheduleSet | ScheduleResumed | None = None
    """What makes this the schedule's clock, if it can be appended at `place`."""
    place: Place = Place()

    @property
    def id(self) -> str:
        return f"clock-{self.clock}-{self.number}"


class Tick(msgspec.Struct, frozen=True):
    """A schedule's last tick. `thread` and `run` name the last run that it started, at this tick or before."""

    due: float = 0
    skipped: str | None = None
    """Why this tick started nothing."""
    thread: str | None = None
    run: str | None = None
    queued: int = 0
    """How many runs have been put in line on that thread."""


def tick_subject(store: Store, tenant: str, name: str) -> str:
    return store.subjects.registry("tick", digest((tenant, name)))


async def last_tick(store: Store, tenant: str, name: str) -> tuple[Tick | None, int]:
    """With its sequence."""
    stored = await store.bus.last(store.subjects.REGISTRY, tick_subject(store, tenant, name))
    return (msgspec.json.decode(stored.data, type=Tick), stored.sequence) if stored else (None, 0)
