"""Reading a subject to a known end, whichever server answers."""

from collections.abc import AsyncIterator

from threadline.bus import Bus, Stored

BATCH = 512


async def scan(bus: Bus, stream: str, pattern: str, after: int, through: int | None = None) -> AsyncIterator[Stored]:
    """Every match after `after`, at least as far as `through`, which is by default the last one now.

    Batches are quick, but may come from a replica that lags. So when one is empty, the leader has the last word.
    """
    if through is None:
        last = await bus.last(stream, pattern)
        through = last.sequence if last else 0
    while after < through:
        batch = await bus.read(stream, pattern, after, BATCH)
        if not batch:
            found = await bus.next(stream, pattern, after)
            if found is None:
                return
            batch = [found]
        for stored in batch:
            yield stored
        after = batch[-1].sequence
