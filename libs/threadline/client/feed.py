"""A thread's commits as they happen, in order and with no gap, and its token deltas between them."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal, NamedTuple, Self

import msgspec

from threadline.bus import Mailbox, Packet
from threadline.calls import Delta
from threadline.core.events import Commit
from threadline.core.runs import Outcome
from threadline.core.thread import Address
from threadline.errors import UnavailableError
from threadline.store import Store
from threadline.store.log import decode_commit

POLL_SECONDS = 2.0
"""The feed can drop its last message, which leaves no gap to notice. After this much quiet, the log is asked."""

RESTING_POLLS = 8
"""A feed that `rests` asks twice and then only at one poll in this many, so that thousands cost little."""

MAX_UNREAD_BYTES = 1024 * 1024
"""What a slow reader may have waiting. Beyond it, deltas are dropped, and commits are read from the log later."""

Detail = Literal["outcome", "commit", "*"]

_deltas = msgspec.json.Decoder(Delta)
_outcomes = msgspec.json.Decoder(Outcome)


class Committed(NamedTuple):
    commit: Commit
    sequence: int
    size: int


class Feed:
    """`Detail` says what wakes it. At `outcome`, it reads the log only when asked to, or when all is quiet."""

    def __init__(self, store: Store, address: Address, detail: Detail = "commit", *, rests: bool = False) -> None:
        self._store = store
        self._address = address
        self._subject = store.subjects.feed(address, detail)
        self._detail = detail
        self._unread = Mailbox(self._subject, {})
        self._unread_bytes = 0
        self._rests = rests
        self._quiet_polls = 0
        self.number = 0
        self.sequence = 0
        """With `number`, the last commit that the reader has."""

    async def __aenter__(self) -> Self:
        self._subscription = await self._store.bus.subscribe(self._subject, self._receive)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._subscription.unsubscribe()

    async def _receive(self, packet: Packet) -> None:
        if self._unread_bytes < MAX_UNREAD_BYTES and not self._unread.is_full:
            self._unread_bytes += len(packet.data)
            self._unread.put(packet)

    async def next(self, timeout: float = POLL_SECONDS) -> AsyncIterator[Committed | Delta | Outcome]:
        """Whatever comes next, which may be nothing. An outage only delays it."""
        packet = await self._unread.get(min(timeout, POLL_SECONDS))
        self._quiet_polls = self._quiet_polls + 1 if packet is None and self._store.bus.is_connected else 0
        if self._rests and self._quiet_polls > 2 and self._quiet_polls % RESTING_POLLS:
            return
        if packet is not None and packet.data:
            self._unread_bytes -= len(packet.data)
            if not packet.sequence:
                if self._detail == "outcome":
                    yield _outcomes.decode(packet.data)
                elif packet.subject.endswith(".delta"):
                    yield _deltas.decode(packet.data)
                return
            if packet.sequence <= self.sequence:
                return
            commit = decode_commit(packet.data)
            if commit.number == self.number + 1 and commit.blob is None:
                yield self._reach(commit, packet.sequence, len(packet.data))
                return
        async for committed in self.catch_up_if_possible():
            yield committed

    async def catch_up_if_possible(self) -> AsyncIterator[Committed]:
        if self._store.bus.is_connected:
            with suppress(UnavailableError):
                async for committed in self.catch_up():
                    yield committed

    async def catch_up(self) -> AsyncIterator[Committed]:
        """Everything that is in the log now."""
        async for commit, stored in self._store.log.read(self._address, self.sequence):
            yield self._reach(commit, stored.sequence, len(stored.data))

    def _reach(self, commit: Commit, sequence: int, size: int) -> Committed:
        self.number, self.sequence = commit.number, sequence
        return Committed(commit, sequence, size)
