"""Printing a stream of events: those that were asked for, at the pace that was."""

from collections.abc import AsyncIterator

from threadline.core import events as ev
from threadline_cli.looking.filters import Filter
from threadline_cli.looking.pacing import Pace
from threadline_cli.looking.streams import Placed
from threadline_cli.terminal.output import print_json
from threadline_cli.terminal.timeline import Timeline

MAX_REMEMBERED = 50_000
"""Open steps and runs, and handoffs. A reader of the whole bus forgets the oldest."""


async def play(
    stream: AsyncIterator[Placed], wanted: Filter, pace: Pace | None, *, as_json: bool, is_mixed: bool
) -> None:
    """`is_mixed` says that the events are of several threads."""
    timeline = Timeline()
    speakers: dict[str, str] = {}
    starts: dict[tuple[str, str, str], float] = {}
    async for thread, owner, entry in stream:
        took, agent = _took(starts, thread, entry), speakers.get(thread, owner)
        if isinstance(entry.event, ev.HandedOff):
            speakers[thread] = entry.event.agent
        for kept in (speakers, starts):
            if len(kept) > MAX_REMEMBERED:
                del kept[next(iter(kept))]  # type: ignore[arg-type]
        if not wanted.passes((owner, agent), ev.type_of(entry.event), entry.at, entry.at):
            continue
        if pace:
            await pace.reach(entry.at)
        if as_json:
            print_json(entry.as_dict() | ({"source": {"thread": thread, "agent": agent}} if is_mixed else {}))
        else:
            timeline.print(entry, took, (thread, agent) if is_mixed else None)


def _took(starts: dict[tuple[str, str, str], float], thread: str, entry: ev.Entry) -> float | None:
    """How long the step or the run lasted, if this event ends one whose start was seen."""
    if not isinstance(event := entry.event, ev.RunEvent):
        return None
    key = thread, event.run, event.step if isinstance(event, ev.StepEvent) else ""
    if isinstance(event, ev.RunQueued | ev.StepStarted):
        starts[key] = entry.at
    ends = (ev.StepHeld, ev.StepCompleted, ev.StepFailed, ev.RunCompleted, ev.RunFailed, ev.RunCancelled)
    return entry.at - starts.pop(key) if isinstance(event, ends) and key in starts else None
