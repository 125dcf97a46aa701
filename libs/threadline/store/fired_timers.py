"""Timers that have fired, and that the inbox is slow to take over.

NATS connects the inbox to its source some 10 s after it restarts, and up to 40 s after an election.
A copy that then comes twice does no harm, since the fold ignores an alarm that it does not expect.
"""

import asyncio
from contextlib import suppress

from threadline.bus import Bus
from threadline.errors import UnavailableError
from threadline.store.reading import BATCH
from threadline.store.subjects import Subjects

LOOK_SECONDS = 1.0


async def forward_fired_timers(bus: Bus, subjects: Subjects) -> None:
    """Until cancelled, copy to the inbox those that are still there at a second look: a batch at most each time."""
    forwarded = seen = 0
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        with suppress(UnavailableError):
            fired = await bus.read(subjects.TIMERS, subjects.every_fired_timer, forwarded, BATCH)
            for stored in fired:
                if stored.sequence <= seen:
                    await bus.append(subjects.inbox_of_timer(stored.subject), stored.data)
                    forwarded = stored.sequence
            seen = fired[-1].sequence if fired else 0
