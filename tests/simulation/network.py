"""A link that delays, drops and lags, and a server that remembers everything it was ever sent."""

import asyncio
import contextvars
from dataclasses import dataclass

from threadline.bus.memory import Link
from threadline.bus.memory_server import MemoryServer

SERVER = contextvars.Context()


@dataclass
class Weather:
    """The chance that one message is dropped or held up, and that one batched read is stale."""

    drops: float = 0
    delays: float = 0
    stale_reads: float = 0


class FaultyLink(Link):
    """Keeps the order of each direction, as TCP does."""

    def __init__(self, process, chance, weather, tally):
        self.cut_until = 0
        self._process = process
        self._chance = chance
        self._weather = weather
        self._tally = tally
        self._clear_at = {True: 0, False: 0}

    def to_server(self, action, *, lossy=True):
        if not self._process.is_dead:
            self.carry(action, lossy, outbound=True)

    def to_client(self, action, *, lossy=True):
        self.carry(lambda: self._process.is_dead or action(), lossy, outbound=False)

    def carry(self, action, lossy, outbound):
        loop, chance = asyncio.get_running_loop(), self._chance
        if lossy and (loop.time() < self.cut_until or chance.random() < self._weather.drops):
            self._tally["dropped messages"] += 1
            return
        delay = chance.uniform(0.0001, 0.003)
        if chance.random() < self._weather.delays:
            self._tally["delayed messages"] += 1
            delay = chance.choice([0.05, 0.5, 3, 8]) * chance.random()
        self._clear_at[outbound] = due = max(loop.time() + delay, self._clear_at[outbound] + 1e-6)
        loop.call_at(due, action, context=SERVER.copy() if outbound else self._process.context.copy())

    def lag(self):
        if self._chance.random() >= self._weather.stale_reads:
            return 0
        self._tally["stale reads"] += 1
        return self._chance.randint(1, 8)


class RecordingServer(MemoryServer):
    def __init__(self):
        super().__init__()
        self.history = {}
        """By stream, with the messages that have since been acknowledged."""

    def _store(self, stream, subject, data):
        sequence = super()._store(stream, subject, data)
        self.history.setdefault(stream.spec.name, []).append(stream.get(sequence))
        return sequence
