"""One tick of a schedule. What it will do is stored first, so that whoever takes the tick again does the same."""

from contextlib import suppress

from msgspec import structs

from threadline.bus.base import WrongSequenceError
from threadline.client import Client
from threadline.client.runs import run_checked
from threadline.core.values import as_json, digest, encode
from threadline.errors import ConflictError, NotFoundError
from threadline.schedules.records import Later, Tick, last_tick, tick_subject
from threadline.schedules.ticks import as_utc
from threadline.store.registry import LATER
from threadline.store.schedules import Scheduled

LATE_SECONDS = 60
"""A tick that is taken later than this was missed."""

MAX_QUEUED = 100
"""Runs that get in line before the line has once been empty. It bounds their thread."""


async def fire(client: Client, name: str, entry: Scheduled, due: float) -> None:
    store, schedule = client.store, entry.schedule
    tick, sequence = await last_tick(store, client.tenant, name)
    while tick is None or tick.due < due:
        planned = await _plan(client, name, entry, tick or Tick(), due)
        with suppress(WrongSequenceError):
            await store.bus.append(tick_subject(store, client.tenant, name), encode(planned), expect=sequence)
        tick, sequence = await last_tick(store, client.tenant, name)
    if tick.due > due or tick.skipped:
        return
    # A thread takes its runs in turn. Each calls the agent on a new thread, so none sees the others' conversations.
    agent, input = (
        (LATER, as_json(Later(entry.agent, schedule.input))) if tick.queued else (entry.agent, schedule.input)
    )
    with suppress(ConflictError):  # The agent was stopped just now, or the schedule changed after it had this tick.
        await run_checked(
            client,
            agent,
            input,
            thread=tick.thread,
            id=tick.run,
            user=schedule.user,
            metadata={"schedule": name, "due": as_utc(due)},
            timeout=schedule.timeout,
            wait=0,
        )


async def _plan(client: Client, name: str, entry: Scheduled, last: Tick, due: float) -> Tick:
    def skipped(why: str) -> Tick:
        return structs.replace(last, due=due, skipped=why)

    overlap, run = entry.schedule.overlap, f"{name}@{as_utc(due)}"
    if entry.schedule.missed == "skip" and client.store.bus.now() - due > LATE_SECONDS:
        return skipped("It was missed.")
    if refusal := await client.store.registry.refusal(entry.agent, client.tenant):
        return skipped(refusal.message)
    if overlap != "allow" and last.thread and last.run and await _is_under_way(client, last.thread, last.run):
        if overlap == "cancel":
            await client.cancel(last.thread, last.run)
        elif overlap == "skip" or not last.queued:
            return skipped(f"The run {last.run} had not ended.")
        elif last.queued < MAX_QUEUED:
            return Tick(due, None, last.thread, run, last.queued + 1)
        else:
            return skipped(f"{MAX_QUEUED} runs have got in line, and the last has not ended.")
    return Tick(due, None, thread_of(run), run, int(overlap == "queue"))


def thread_of(run: str) -> str:
    return f"tick-{digest(run)[:20]}"


async def _is_under_way(client: Client, thread: str, run: str) -> bool:
    try:
        return not (await client.get(thread, run)).has_ended
    except NotFoundError:
        return False
