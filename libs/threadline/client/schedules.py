"""Starting an agent later, or at each tick of a schedule."""

import asyncio
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec

from threadline.boundaries import ANYTHING, Boundary
from threadline.client.runs import Runs, check_callable, run_checked
from threadline.client.watch import refuse
from threadline.core.commands import MAX_SECONDS, check_seconds
from threadline.core.runs import Run
from threadline.core.values import as_json
from threadline.discovery.capabilities import check_dotted
from threadline.errors import ConflictError, InvalidError, NotFoundError
from threadline.presence import agent_is_up
from threadline.schedules.changes import DECLARED, set_schedule, wind
from threadline.schedules.records import Later, Tick, last_tick
from threadline.schedules.ticks import checked_schedule, next_tick
from threadline.store.journals import Place
from threadline.store.registry import LATER
from threadline.store.schedules import (
    Missed,
    Overlap,
    Schedule,
    Scheduled,
    ScheduleDeleted,
    SchedulePaused,
    ScheduleResumed,
)


class ListedSchedule(msgspec.Struct, frozen=True):
    """`next` is the time of its next tick, in seconds since the Unix epoch."""

    name: str
    agent: str
    cron: str
    input: Any
    timezone: str
    overlap: Overlap
    missed: Missed
    user: str | None
    timeout: float | None
    paused: bool
    next: float | None
    last: Tick | None


class Scheduling(Runs):
    async def run_later(
        self,
        agent: str,
        input: Any,
        *,
        at: datetime | None = None,
        delay: float | timedelta | None = None,
        id: str | None = None,
        user: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        wait: float | None = 0,
    ) -> Run:
        """Gives a run that sleeps, calls the agent, and ends as the agent does. Cancel it to call the start off."""
        if (at is None) == (delay is None):
            raise InvalidError("Give exactly one of `at` and `delay`.")
        if at is not None and (not isinstance(at, datetime) or at.tzinfo is None):
            raise InvalidError("`at` must be a time with a time zone, such as 2030-01-31T09:00:00+01:00.")
        if at is not None and abs(at.timestamp() - self.store.bus.now()) > MAX_SECONDS:
            raise InvalidError("`at` must be within ten years.")
        seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
        if seconds is not None:
            check_seconds("`delay`", seconds)
        given = await self._check_call(agent, input)
        later = Later(agent, given, at.timestamp() if at else None, seconds and float(seconds))
        return await run_checked(self, LATER, as_json(later), id=id, user=user, metadata=metadata, wait=wait)

    async def set_schedule(self, name: str, agent: str, schedule: Schedule) -> ListedSchedule:
        """Create a schedule, or change the one of that name. The same again changes nothing."""
        if isinstance(name, str) and DECLARED in name:
            raise ConflictError(f"A name with {DECLARED!r} is for a schedule that an agent declares. Change it there.")
        check_dotted("schedule", name)
        if not isinstance(schedule, Schedule):
            raise InvalidError('Give a Schedule, such as Schedule("0 9 * * *", "Report.").')
        schedule = checked_schedule(schedule)
        await self._check_call(agent, schedule.input)
        await set_schedule(self, name, agent, schedule)
        return await self.get_schedule(name)

    async def get_schedule(self, name: str) -> ListedSchedule:
        return await self._list(name, _find(await self.store.schedules.entries(self.tenant), name))

    async def schedules(self) -> list[ListedSchedule]:
        entries = await self.store.schedules.entries(self.tenant)
        return await asyncio.gather(*(self._list(name, entries[name]) for name in sorted(entries)))

    async def pause_schedule(self, name: str) -> ListedSchedule:
        """Runs that it has started go on."""

        async def decide(entries: Mapping[str, Scheduled], _: Place) -> SchedulePaused | None:
            return None if _find(entries, name).clock is None else SchedulePaused(name)

        await self.store.schedules.change(self.tenant, decide)
        return await self.get_schedule(name)

    async def resume_schedule(self, name: str) -> ListedSchedule:
        """Ticks that fell in the pause are not made up."""

        async def decide(entries: Mapping[str, Scheduled], place: Place) -> ScheduleResumed | None:
            if _find(entries, name).clock is not None:
                return None
            await wind(self, event := ScheduleResumed(name, self.store.bus.unique()), place)
            return event

        await self.store.schedules.change(self.tenant, decide)
        return await self.get_schedule(name)

    async def delete_schedule(self, name: str) -> bool:
        """Says whether there was one. Runs that it has started go on."""
        found = False

        async def decide(entries: Mapping[str, Scheduled], _: Place) -> ScheduleDeleted | None:
            nonlocal found
            if found := name in entries:
                if DECLARED in name and await agent_is_up(self.store, agent := entries[name].agent):
                    raise ConflictError(f"The agent {agent!r} declares this schedule. Remove it there, or pause it.")
                return ScheduleDeleted(name)
            return None

        await self.store.schedules.change(self.tenant, decide)
        return found

    async def _check_call(self, agent: str, input: Any) -> Any:
        """Now, since nobody may be looking when its time comes. Gives the input as JSON."""
        check_callable(agent)
        if refusal := await self.store.registry.refusal(agent, self.tenant):
            refuse(refusal)
        given = ANYTHING.dump("input", input)
        for info in await self.store.registry.agents(self.tenant):
            if info.name == agent and info.input_schema:
                Boundary(info.input_schema).load(f"input of {agent}", given)
        return given

    async def _list(self, name: str, entry: Scheduled) -> ListedSchedule:
        is_paused = entry.clock is None
        return ListedSchedule(
            name,
            entry.agent,
            **msgspec.structs.asdict(entry.schedule),
            paused=is_paused,
            next=None if is_paused else next_tick(entry.schedule, self.store.bus.now()),
            last=(await last_tick(self.store, self.tenant, name))[0],
        )


def _find(entries: Mapping[str, Scheduled], name: str) -> Scheduled:
    if name not in entries:
        raise NotFoundError(f"There is no schedule {name!r:.200}. `threadline schedules` lists them.")
    return entries[name]
