"""Setting a schedule going.

Its clock is started before the event that names that clock is appended, and carries the event. Whichever of the writer
and the clock comes first appends it, so no crash can leave a schedule without a clock.
"""

from collections.abc import Mapping

from threadline.client.runs import Runs, run_checked
from threadline.core.values import as_json
from threadline.errors import ConflictError
from threadline.schedules.records import Leg
from threadline.store.journals import Place
from threadline.store.registry import CLOCK
from threadline.store.schedules import Schedule, Scheduled, ScheduleResumed, ScheduleSet

MAX_SCHEDULES = 10_000
"""In one tenant."""

DECLARED = ":"
"""Joins an agent's name to that of a schedule which it declares. No other schedule's name holds it."""


async def set_schedule(client: Runs, name: str, agent: str, schedule: Schedule) -> None:
    """One that is paused stays so."""

    async def decide(entries: Mapping[str, Scheduled], place: Place) -> ScheduleSet | None:
        earlier = entries.get(name)
        if earlier is not None and (earlier.agent, earlier.schedule) == (agent, schedule):
            return None
        if earlier is not None and earlier.clock is None:
            return ScheduleSet(name, agent, schedule, None)
        check_room(entries, name)
        await wind(client, event := ScheduleSet(name, agent, schedule, client.store.bus.unique()), place)
        return event

    await client.store.schedules.change(client.tenant, decide)


def check_room(entries: Mapping[str, Scheduled], name: str) -> None:
    if name not in entries and len(entries) >= MAX_SCHEDULES:
        raise ConflictError(f"There are {MAX_SCHEDULES} schedules, which is the limit. Delete one.")


async def wind(client: Runs, event: ScheduleSet | ScheduleResumed, place: Place) -> None:
    assert event.clock is not None
    await start_leg(client, Leg(event.name, event.clock, client.store.bus.now(), event=event, place=place))


async def start_leg(client: Runs, leg: Leg) -> None:
    await run_checked(client, CLOCK, as_json(leg), thread=leg.id, id=leg.id, wait=0)
