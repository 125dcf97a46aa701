"""The agents whose inboxes this worker takes from."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from threadline.bus import Consumer, Delivery, Subscription
from threadline.core.loop.definition import Definition
from threadline.core.values import Failure
from threadline.presence import answer_pings, card_of
from threadline.store import Store
from threadline.tasks import Tasks
from threadline_agent.overtaking import Lane

Finder = Callable[[str], Awaitable[Definition | Failure | None]]
"""Gives an agent as a tenant has it. A `Failure` rejects the message, and None leaves it to another worker."""


class Handling(Protocol):
    tasks: Tasks

    async def handle(self, find: Finder, delivery: Delivery) -> None: ...

    def threads_by_tenant(self, agent: str) -> Counter[str]: ...


class Consumers:
    def __init__(self, store: Store, worker: Handling, lease: float, slots: int) -> None:
        self._store = store
        self._worker = worker
        self._slots = slots
        self._lanes: dict[str, Lane] = {}
        self._card = card_of(store, "agent", [])
        self._consume = partial(store.bus.consume, store.subjects.INBOX, lease=lease, slots=slots)
        self._consumers: dict[str, Consumer] = {}
        self._pings: dict[str, Subscription] = {}

    async def add(self, name: str, find: Finder, *, is_announced: bool = False) -> None:
        """`is_announced` says that the service already answers pings for it."""
        subjects = self._store.subjects
        if name not in self._consumers:
            worker, pattern = self._worker, subjects.agent_inbox(name)
            handle, held = partial(worker.handle, find), partial(worker.threads_by_tenant, name)
            lane = self._lanes[name] = Lane(self._store, name, self._slots, handle, held, worker.tasks)
            self._consumers[name] = await self._consume(subjects.consumer(name), pattern, lane.deliver)
            if not is_announced:
                self._pings[name] = await answer_pings(self._store, subjects.ping_agent(name), self._card)

    async def remove(self, name: str) -> None:
        if lane := self._lanes.pop(name, None):
            lane.close()
        if ping := self._pings.pop(name, None):
            await ping.unsubscribe()
        if consumer := self._consumers.pop(name, None):
            await consumer.stop()

    async def close(self) -> None:
        for name in list(self._consumers):
            await self.remove(name)
