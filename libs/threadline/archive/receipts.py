"""What an import or a restore says that it did."""

from msgspec import Struct


class Paused(Struct, frozen=True):
    """A run that waits to be resumed. Its children go on when it does."""

    tenant: str
    thread: str
    run: str


class PausedSchedule(Struct, frozen=True):
    """It was running where it came from."""

    tenant: str
    name: str


class Kept(Struct, frozen=True):
    """An agent, schedule or subscription that stays as it is here, though the file has one of its name."""

    tenant: str
    kind: str
    name: str


class LeftOut(Struct, frozen=True):
    line: int
    reason: str


class Imported(Struct):
    threads: int = 0
    journals: int = 0
    unchanged: int = 0
    """Threads and journals that were there already."""
    paused: list[Paused] = []
    paused_schedules: list[PausedSchedule] = []
    kept: list[Kept] = []
    left_out: list[LeftOut] = []
