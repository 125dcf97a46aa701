"""What stands in the log for erased commits. This file is the stored format.

In a thread it is the last message for good: it fences the owner, and nobody appends after it. A journal goes on after
it, and its events keep their ids. It is written before anything is deleted, so what it covers may still lie before it,
and is to be treated as gone.
"""

import msgspec

from threadline.core.values import Record
from threadline.errors import DamagedError

_MARK = b'{"type":"tombstone",'


class Tombstone(Record, frozen=True, tag="tombstone"):
    format: int
    id: str
    at: float
    cause: str
    """A digest of the request, by which a second try finds what the first had begun."""
    events: int = 0
    """In a journal, the id of the last event before it."""
    only: tuple[tuple[int, int], ...] | None = None
    """In a journal, the first and last event of each erased stretch of commits. None if all are erased."""

    def covers(self, event: int) -> bool:
        """Whether it erases this event of its journal."""
        if self.only is None:
            return event <= self.events
        return any(first <= event <= last for first, last in self.only)


_tombstones = msgspec.json.Decoder(Tombstone)


def is_tombstone(data: bytes) -> bool:
    """Of a message of a thread or a journal. Cheap enough to ask of every one."""
    return data.startswith(_MARK)


def tombstone_in(data: bytes) -> Tombstone | None:
    if not is_tombstone(data):
        return None
    try:
        return _tombstones.decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise DamagedError(f"A tombstone in the log is malformed: {error}.") from None
