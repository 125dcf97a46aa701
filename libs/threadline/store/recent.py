"""Finding an agent's latest threads in the log alone."""

import msgspec

from threadline.core.thread import Address
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import address_of, journal_of

WINDOW = 4096
"""The log cannot be read backwards, so it is read forwards in stretches of this many sequences, from the last."""


class _Owned(msgspec.Struct):
    agent: str | None = None


async def recent_threads(store: Store, tenant: str, agent: str, limit: int) -> list[Address]:
    """Those that the agent owns, the most recently active first."""
    bus, stream, pattern = store.bus, store.subjects.LOG, store.subjects.of_tenant("log", tenant)
    last, found = await bus.last(stream, pattern), dict[str, None]()
    end, decoder = last.sequence if last else 0, msgspec.json.Decoder(_Owned)
    while end > 0 and len(found) < limit:
        start, subjects = max(end - WINDOW, 0), list[str]()
        async for stored in scan(bus, stream, pattern, start, end):
            if stored.sequence > end:
                break
            if journal_of(stored.subject) is None and decoder.decode(stored.data).agent == agent:
                subjects.append(stored.subject)
        found |= dict.fromkeys(reversed(subjects))
        end = start
    return [address_of(subject) for subject in list(found)[:limit]]
