"""The built-in workflows that start an agent later, and at each tick of a schedule."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

import msgspec

from threadline.client import Client
from threadline.core.commands import MAX_SECONDS
from threadline.core.values import check_name
from threadline.failures import AgentError
from threadline.schedules.changes import check_room, start_leg
from threadline.schedules.firing import fire
from threadline.schedules.records import Later, Leg
from threadline.schedules.ticks import checked_schedule, latest_tick, next_tick
from threadline.store.log import FencedError
from threadline.store.registry import CLOCK, LATER
from threadline.store.schedules import ScheduleSet
from threadline.tasks import persist
from threadline.workflows.context import WorkflowContext
from threadline.workflows.declaration import workflow

T = TypeVar("T")

TICKS_PER_LEG = 100
RETRY_SECONDS = 60


@workflow(name=LATER)
async def later(ctx: WorkflowContext, input: Any) -> Any:
    wanted = msgspec.convert(input, Later)
    if wanted.at is not None:
        await ctx.sleep(datetime.fromtimestamp(wanted.at, UTC))
    elif wanted.delay:
        await ctx.sleep(wanted.delay)
    return await ctx.call(wanted.agent, wanted.input)


@workflow(name=CLOCK)
async def clock(ctx: WorkflowContext, input: Any) -> None:
    """Ends at its first tick after the schedule has been changed, paused or deleted."""
    leg = msgspec.convert(input, Leg)
    if leg.event is not None:
        await _step(ctx, "take_over", partial(_take_over, ctx.client, leg))
    after = leg.after
    for _ in range(TICKS_PER_LEG):
        try:
            times = await _step(ctx, "tick", partial(_tick, ctx.client, leg, after))
        except AgentError:  # Such as a journal that only a newer worker can read. The schedule must outlast that.
            await ctx.sleep(RETRY_SECONDS)
            continue
        if times is None:
            return
        after, wake = times
        await ctx.sleep(datetime.fromtimestamp(wake, UTC))
    await _step(ctx, "hand_over", partial(start_leg, ctx.client, Leg(leg.name, leg.clock, after, leg.number + 1)))


async def _step(ctx: WorkflowContext, name: str, work: Callable[[], Awaitable[T]]) -> T:
    result: T = await ctx.step(partial(persist, work), name=name, timeout=MAX_SECONDS, output=Any)
    return result


async def _take_over(client: Client, leg: Leg) -> None:
    """Anyone on the bus can start this workflow, so the event is checked again."""
    book, event = client.store.schedules, leg.event
    entries, place = await book.read(client.tenant)
    if event is None or place != leg.place or (event.name, event.clock) != (leg.name, leg.clock):
        return
    if isinstance(event, ScheduleSet):
        check_name("schedule's name", event.name)
        check_name("agent name", event.agent)
        checked_schedule(event.schedule)
        check_room(entries, event.name)
    with suppress(FencedError):
        await book.journal(client.tenant).append([event], after=place)


async def _tick(client: Client, leg: Leg, after: float) -> tuple[float, float] | None:
    """Takes the tick that is due, if one is. Gives the time up to which ticks are done with, and that of the next."""
    entry = (await client.store.schedules.entries(client.tenant)).get(leg.name)
    if entry is None or entry.clock != leg.clock:
        return None
    if (due := latest_tick(entry.schedule, after, client.store.bus.now())) is not None:
        await fire(client, leg.name, entry, after := due)
    return after, next_tick(entry.schedule, after)
