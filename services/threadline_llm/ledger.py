"""How replicas divide one provider's limits. Nothing here does I/O or reads a clock.

Each replica writes its whole share, never a change to it, so a write that is lost or repeated is put right by the
next. A share lapses unless it is renewed, which is how the places of a killed replica come back.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from threadline.core.values import Record

BUCKETS = 60
"""Starts are counted in this many parts of the window, which bounds a ledger's size whatever the rate."""


class Share(Record, frozen=True, forbid_unknown_fields=False):
    running: int
    waiting: int
    since: float
    """When the first of its waiting calls arrived."""
    expires: float


class Ledger(Record, frozen=True, forbid_unknown_fields=False):
    shares: dict[str, Share] = {}
    starts: tuple[tuple[float, int], ...] = ()
    """Recent requests, oldest first: until when they count against the rate, and how many they are."""


@dataclass(frozen=True)
class Limits:
    concurrency: int | None
    rate: int | None
    window: float
    lease: float

    def settle(
        self, ledger: Ledger, replica: str, running: int, arrivals: Sequence[float], now: float
    ) -> tuple[Ledger, int]:
        """The ledger to write, and how many of this replica's waiting calls may start once it is written."""
        shares = {name: share for name, share in ledger.shares.items() if name != replica and share.expires > now}
        starts = {until: count for until, count in ledger.starts if until > now}

        room = min(
            (self.concurrency or math.inf) - running - sum(share.running for share in shares.values()),
            (self.rate or math.inf) - sum(starts.values()),
        )
        # Room is left for the replicas that have waited longer, so that a busy one cannot starve them.
        turn = (arrivals[0] if arrivals else now, replica)
        ahead = sum(share.waiting for name, share in shares.items() if (share.since, name) < turn)
        admitted = int(max(0, min(len(arrivals), room - ahead)))

        if admitted and self.rate:
            step = self.window / BUCKETS
            until = math.ceil((now + self.window) / step) * step
            starts[until] = starts.get(until, 0) + admitted
        if running or arrivals:
            waiting = len(arrivals) - admitted
            since = arrivals[admitted] if waiting else 0.0
            shares[replica] = Share(running + admitted, waiting, since, self._expiry(ledger.shares.get(replica), now))
        return Ledger(shares, tuple(sorted(starts.items()))), admitted

    def _expiry(self, share: Share | None, now: float) -> float:
        """A fresh lease is left as it is. Else each write would wake the other replicas to make one of their own."""
        return share.expires if share and share.expires - now > self.lease * 2 / 3 else now + self.lease
