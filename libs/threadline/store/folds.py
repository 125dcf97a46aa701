"""A thread's state together with how far into the log it reaches, and a bounded cache of those."""

from msgspec import Struct, structs

from threadline.core.events import Commit
from threadline.core.thread import Address, Thread

CACHE_BYTES = 32 * 1024 * 1024
"""Counted as the size of the commits that were folded. In memory they take about twice that."""

_SMALLEST = 8 * 1024


class Fold(Struct):
    thread: Thread
    head: Commit | None = None
    """The last commit, without its events."""
    sequence: int = 0
    """Where that commit is in the log."""
    size: int = 0

    @property
    def number(self) -> int:
        return self.head.number if self.head else 0

    @property
    def cursor(self) -> int:
        return self.head.cursor if self.head else 0

    @property
    def lease(self) -> int | None:
        return self.head.lease if self.head else None

    @property
    def agent(self) -> str | None:
        return self.head.agent if self.head else None

    def apply(self, commit: Commit, sequence: int, size: int) -> None:
        for event in commit.events:
            self.thread.apply(event, commit.at)
        self.reach(commit, sequence, size)

    def reach(self, commit: Commit, sequence: int, size: int) -> None:
        """Note a commit whose events are folded in already."""
        self.head = structs.replace(commit, events=())
        self.sequence = sequence
        self.size += size + (commit.blob.size if commit.blob else 0)


class FoldCache:
    """Taking a fold removes it, so no two users ever share one."""

    def __init__(self, capacity: int = CACHE_BYTES) -> None:
        self._folds: dict[Address, Fold] = {}
        self._room = self._capacity = capacity

    def __len__(self) -> int:
        return len(self._folds)

    def take(self, address: Address) -> Fold | None:
        fold = self._folds.pop(address, None)
        if fold is not None:
            self._room += max(fold.size, _SMALLEST)
        return fold

    def keep(self, fold: Fold) -> None:
        self.take(fold.thread.address)
        if fold.size > self._capacity:
            return
        self._folds[fold.thread.address] = fold
        self._room -= max(fold.size, _SMALLEST)
        while self._room < 0:
            self.take(next(iter(self._folds)))
