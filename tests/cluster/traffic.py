"""A steady stream of the chaos workload's orders, and how long each took."""

import asyncio
import itertools
import time
from typing import NamedTuple

from tests.chaos.customers import draw_order
from tests.support.waiting import until

RUNS_PER_SECOND = 4
WORKFLOW = "patient"
PATIENCE = 120
IN_A_ROW = 8


class Stall(NamedTuple):
    runs: int
    silence: float
    """The longest time in which no run ended."""
    slowest: float
    """From an order's first request until its customer saw it end, among those that waited for no person's verdict."""
    unknown: int
    """Unknown outcomes."""


class Traffic:
    def __init__(self, customers, random):
        self.customers = customers
        self.orders = []
        self._random = random
        self._numbers = itertools.count()
        self._sent, self._ended, self._serving = {}, {}, []

    def draw(self):
        """One in four goes to a workflow that sleeps, on a thread of its own. One in four of the rest names a tool
        that only one version of the app has."""
        order = draw_order(self._random, next(self._numbers))
        if order.approve is not False and self._random.random() < 0.25:
            return order._replace(agent=WORKFLOW, thread=f"thread-of-{order.id}")
        if order.approve is None and self._random.random() < 0.25:
            return order._replace(tool=self._random.choice(["slow_refund", "instant_refund"]))
        return order

    def send(self, order):
        async def serve():
            await self.customers.serve(order)
            self._ended[order] = time.monotonic()

        self.orders.append(order)
        self._sent[order] = time.monotonic()
        self._serving.append(asyncio.create_task(serve()))

    def stop(self):
        for task in self._serving:
            task.cancel()

    async def flow(self):
        while True:
            self.send(self.draw())
            await asyncio.sleep(1 / RUNS_PER_SECOND)

    async def sent(self, count):
        goal = len(self.orders) + count
        await until(lambda: len(self.orders) >= goal, PATIENCE)

    async def goes_on(self):
        """Until every order so far, and some more, has ended or waits for a person."""
        await self.sent(IN_A_ROW)
        awaited = list(self._sent)
        try:
            await until(lambda: not self._held_up(awaited), PATIENCE)
        except TimeoutError:
            raise AssertionError(f"After {PATIENCE} s these had not ended: {self._held_up(awaited)[:20]}") from None

    def _held_up(self, orders):
        for task in self._serving:
            if task.done():
                task.result()
        excused = self.customers.held_threads
        return [order.id for order in orders if order not in self._ended and order.thread not in excused]

    async def settle(self):
        """Lets every order end, and says how they fared since the last call."""
        stopped = time.monotonic()
        done, stranded = await asyncio.wait(self._serving, timeout=PATIENCE)
        for task in stranded:  # The checks will name them.
            task.cancel()
        for task in done:
            task.result()
        sent, ended, held = self._sent, self._ended, set(self.customers.held_threads)
        self._sent, self._ended, self._serving = {}, {}, []
        self.customers.held_threads.clear()
        moments = sorted([min(sent.values()), *(at for at in ended.values() if at < stopped), stopped])
        unknown = sum(count for what, count in self.customers.counts.items() if what.startswith("unknown"))
        self.customers.counts.clear()
        return Stall(
            runs=len(sent),
            silence=max(later - earlier for earlier, later in itertools.pairwise(moments)),
            slowest=max(ended[order] - sent[order] for order in ended if order.thread not in held),
            unknown=unknown,
        )
