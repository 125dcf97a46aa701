"""The facts in a scope's journal. This file is the stored format."""

from typing import Any

from threadline.core.values import Record

FORMAT = 1


class Remembered(Record, frozen=True, tag="memory.remembered"):
    """Replaces whatever the key held."""

    key: str
    value: Any
    ttl: float | None = None
    """Seconds from its commit's time until it expires."""
    thread: str | None = None
    """The thread whose run wrote it, with which it is erased."""


class Forgotten(Record, frozen=True, tag="memory.forgotten"):
    """Recorded even if the key held nothing, so that a repeat of the request cannot remove a later write."""

    key: str
    found: bool
    thread: str | None = None


MemoryEvent = Remembered | Forgotten
