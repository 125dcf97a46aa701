"""What a NATS server does for Threadline, in memory. `bus.memory` connects to it."""

import asyncio
import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from threadline.bus.base import Packet, Stored, Stream, WrongSequenceError
from threadline.errors import StoreFullError, UnavailableError


@lru_cache(maxsize=65536)
def matches(pattern: str, subject: str) -> bool:
    wanted, given = pattern.split("."), subject.split(".")
    if wanted[-1] == ">" and len(given) >= len(wanted):
        wanted, given = wanted[:-1], given[: len(wanted) - 1]
    return len(wanted) == len(given) and all(want in ("*", part) for want, part in zip(wanted, given, strict=True))


def _rename(subject: str, pattern: str, renamed: str) -> str:
    parts = (part for want, part in zip(pattern.split("."), subject.split("."), strict=True) if want == "*")
    return ".".join(next(parts) if part == "*" else part for part in renamed.split("."))


@dataclass(eq=False)
class Listener:
    pattern: str
    queue: str
    receive: Callable[[Packet], None]


@dataclass(eq=False)
class Puller:
    """One process's share of a consumer."""

    free: int
    receive: Callable[[Stored, int], None]


class MemoryStream:
    def __init__(self, spec: Stream) -> None:
        self.spec = spec
        self.messages: list[Stored] = []
        self.times: dict[int, float] = {}
        self.last_sequence = spec.first_sequence - 1

    def find(self, pattern: str, after: int = 0) -> Iterator[Stored]:
        start = bisect.bisect_right(self.messages, after, key=lambda stored: stored.sequence)
        return (stored for stored in self.messages[start:] if matches(pattern, stored.subject))

    def last(self, pattern: str) -> Stored | None:
        return next((stored for stored in reversed(self.messages) if matches(pattern, stored.subject)), None)

    def get(self, sequence: int) -> Stored | None:
        index = bisect.bisect_left(self.messages, sequence, key=lambda stored: stored.sequence)
        found = self.messages[index : index + 1]
        return found[0] if found and found[0].sequence == sequence else None

    def delete(self, sequence: int) -> None:
        if stored := self.get(sequence):
            self.messages.remove(stored)


@dataclass
class MemoryConsumer:
    """Like JetStream, it honours word about a message from anyone who was ever lent it."""

    stream: MemoryStream
    pattern: str
    lease: float
    pullers: list[Puller] = field(default_factory=list)
    _newest: int = 0
    _counts: dict[int, int] = field(default_factory=dict)
    _timers: dict[int, asyncio.TimerHandle] = field(default_factory=dict)
    _overdue: list[int] = field(default_factory=list)

    def lend(self) -> None:
        while puller := next((puller for puller in self.pullers if puller.free > 0), None):
            if self._overdue:
                stored = self.stream.get(self._overdue.pop(0))
                if stored is None:
                    continue
            elif stored := next(self.stream.find(self.pattern, self._newest), None):
                self._newest = stored.sequence
            else:
                return
            count = self._counts[stored.sequence] = self._counts.get(stored.sequence, 0) + 1
            self.postpone(stored.sequence, self.lease)
            puller.free -= 1
            self.pullers.remove(puller)
            self.pullers.append(puller)
            puller.receive(stored, count)

    def postpone(self, sequence: int, delay: float) -> None:
        if sequence in self._counts:
            self._forget(sequence)
            self._timers[sequence] = asyncio.get_running_loop().call_later(delay, self._expire, sequence)

    def acknowledge(self, sequence: int) -> None:
        self._forget(sequence)
        self._counts.pop(sequence, None)
        self.stream.delete(sequence)

    def _forget(self, sequence: int) -> None:
        if timer := self._timers.pop(sequence, None):
            timer.cancel()
        if sequence in self._overdue:
            self._overdue.remove(sequence)

    def _expire(self, sequence: int) -> None:
        self._overdue.append(sequence)
        self.lend()


class MemoryServer:
    """Its clock is the event loop's, counted from `epoch`."""

    def __init__(self, epoch: float = 1_800_000_000.0) -> None:
        self.streams: dict[str, MemoryStream] = {}
        self.consumers: dict[tuple[str, str], MemoryConsumer] = {}
        self.listeners: list[Listener] = []
        self.is_full = False
        self.ids = itertools.count(1)
        self._offset = epoch - asyncio.get_running_loop().time()
        self._schedules: dict[str, asyncio.TimerHandle] = {}

    def now(self) -> float:
        return round(asyncio.get_running_loop().time() + self._offset, 3)

    def publish(self, packet: Packet) -> None:
        chosen: dict[str | Listener, Listener] = {}
        for listener in self.listeners:
            if matches(listener.pattern, packet.subject):
                chosen.setdefault(listener.queue or listener, listener)
        for listener in chosen.values():
            if listener.queue:  # Its turn comes again after the others'.
                self.listeners.remove(listener)
                self.listeners.append(listener)
            listener.receive(packet)
        if not chosen and packet.reply:
            self.publish(Packet(packet.reply, b"", nobody=True))

    def stream(self, name: str) -> MemoryStream:
        if name not in self.streams:
            raise UnavailableError(f"There is no stream {name}.")
        return self.streams[name]

    def append(self, subject: str, data: bytes, expect: int | None = None) -> int:
        stream = next((stream for stream in self.streams.values() if matches(stream.spec.subjects, subject)), None)
        if stream is None:
            raise UnavailableError(f"No stream stores {subject}.")
        previous = stream.last(subject) if expect is not None or stream.spec.keep == "latest" else None
        if expect is not None and expect != (previous.sequence if previous else 0):
            raise WrongSequenceError(f"The last message on {subject} is not {expect}.")
        if self.is_full:
            raise StoreFullError("The store is full.")
        if previous and stream.spec.keep == "latest":
            stream.delete(previous.sequence)
        return self._store(stream, subject, data)

    def _store(self, stream: MemoryStream, subject: str, data: bytes) -> int:
        spec = stream.spec
        sequence = stream.last_sequence = stream.last_sequence + 1
        stream.messages.append(Stored(subject, sequence, data))
        stream.times[sequence] = self.now()
        if spec.max_age:
            asyncio.get_running_loop().call_later(spec.max_age, stream.delete, sequence)
        if spec.echo:
            self.publish(Packet(_rename(subject, *spec.echo), data if spec.echo_data else b"", "", sequence))
        for consumer in self.consumers.values():
            if consumer.stream is stream:
                consumer.lend()
        return sequence

    def schedule(self, subject: str, data: bytes, due: float, target: str) -> None:
        if self.is_full:
            raise StoreFullError("The store is full.")
        if earlier := self._schedules.get(subject):
            earlier.cancel()
        loop = asyncio.get_running_loop()
        self._schedules[subject] = loop.call_at(due - self._offset, self._fire, subject, data, target)

    def _fire(self, subject: str, data: bytes, target: str) -> None:
        del self._schedules[subject]
        for stream in self.streams.values():
            if stream.spec.source and matches(stream.spec.source[1][0], target):
                self._store(stream, _rename(target, *stream.spec.source[1]), data)
