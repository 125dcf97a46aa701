"""Faults, dealt from a seed and done to the processes of one stack."""

import asyncio
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

import psutil

from threadline_cli.stack.environment import SERVICES

TARGETS = (*SERVICES, "nats", "postgres")
KILL, PAUSE, LONG_PAUSE = KINDS = ("kill", "pause", "pause past the lease")


class Fault(NamedTuple):
    after: int
    """How many runs are submitted before it strikes."""
    kind: str
    target: str
    replica: int
    seconds: float
    """How long the process stays dead or paused."""


def deal(random, *, rounds, runs, replicas, lease):
    """Each round does every kind to every target. Each fault has its own stretch of the workload to fall in."""
    deck = [(kind, target) for kind in KINDS for target in TARGETS]
    cards = [card for _ in range(rounds) for card in random.sample(deck, len(deck))]
    lengths = {KILL: (0, lease / 2), PAUSE: (0.05, lease / 2), LONG_PAUSE: (lease * 1.1, lease * 1.6)}
    return [
        Fault(
            after=int((index + random.random()) * runs / len(cards)),
            kind=kind,
            target=target,
            replica=random.randrange(replicas.get(target, 1)),
            seconds=random.uniform(*lengths[kind]),
        )
        for index, (kind, target) in enumerate(cards)
    ]


class Saboteur:
    """Faults overlap, except that one target has one at a time."""

    def __init__(self, stack):
        self.done = Counter()
        self._stack = stack
        self._turns = defaultdict(asyncio.Lock)

    async def strike(self, fault, struck):
        """Sets the event `struck` as the fault begins, and returns when it is over."""
        async with self._turns[fault.target]:
            await (self._kill if fault.kind == KILL else self._pause)(fault, struck)
        self.done[fault.kind, fault.target] += 1

    async def _kill(self, fault, struck):
        # In threads, since the stack holds its lock for as long as a server takes to start.
        await asyncio.to_thread(self._stack.kill, fault.target, fault.replica, restart=False)
        struck.set()
        await asyncio.sleep(fault.seconds)
        await asyncio.to_thread(self._stack.start_service, fault.target, fault.replica)

    async def _pause(self, fault, struck):
        pids = await asyncio.to_thread(self._stack.pids, fault.target)
        family = [psutil.Process(pids[fault.replica])]
        try:
            family[0].suspend()
            family += family[0].children(recursive=True)  # Postgres answers from its children.
            _signal_all(family, psutil.Process.suspend)
            struck.set()
            await asyncio.sleep(fault.seconds)
        finally:
            _signal_all(family, psutil.Process.resume)


def _signal_all(processes, signal):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            signal(process)
