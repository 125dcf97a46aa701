"""Where everything is kept on the bus."""

import dataclasses
from functools import partial

import msgspec

from threadline.bus import Bus, Packet
from threadline.bus.base import Subscription
from threadline.core.thread import Address
from threadline.errors import NotPermittedError, UnavailableError
from threadline.store import keys, runtime_agents, schedules, subscriptions
from threadline.store.blobs import Blobs
from threadline.store.books import Book
from threadline.store.inbox import Inbox
from threadline.store.log import Log
from threadline.store.registry import Registry
from threadline.store.subjects import DEFAULT_NAMESPACE, Subjects
from threadline.store.tickets import Tickets
from threadline.tasks import persist

DECLARE_SECONDS = 30.0


class Store:
    """One namespace's streams, over one connection."""

    def __init__(self, bus: Bus, namespace: str = DEFAULT_NAMESPACE) -> None:
        self.bus = bus
        self.subjects = Subjects(namespace)
        self.blobs = Blobs(bus, self.subjects)
        self.log = Log(bus, self.subjects, self.blobs)
        self.runtime_agents = Book(self, "agents", runtime_agents.AgentEvent, runtime_agents.apply)
        self.schedules = Book(self, "schedules", schedules.ScheduleEvent, schedules.apply)
        self.subscriptions = Book(self, "subscriptions", subscriptions.SubscriptionEvent, subscriptions.apply)
        self.keys = Book(self, keys.KIND, keys.KeyEvent, keys.apply)
        self.registry = Registry(bus, self.subjects, self.runtime_agents.entries)
        self.inbox = Inbox(bus, self.subjects, self.blobs, self.registry)
        self.tickets = Tickets(bus, self.subjects)
        self.relays_checkpoints = False
        """Whether the agent service is asked to write them."""
        self._erasures: Subscription | None = None
        bus.follow_leader(self.subjects.LOG)

    async def declare(self, *, replicas: int = 1, mind_timers: bool = True) -> None:
        """Create the streams that are missing, or wait for a NATS user who may. Every service does this as it starts.

        Each is made on `replicas` servers. With `mind_timers`, this connection sets again timers that NATS has dropped.
        """
        subjects = self.subjects

        async def declare_all() -> None:
            try:
                await create_missing()
            except NotPermittedError:
                raise UnavailableError(
                    "Threadline's streams do not all exist, and this NATS user may not create them. "
                    "Start the agent service, and check THREADLINE_NAMESPACE."
                ) from None

        async def create_missing() -> None:
            for stream in subjects.streams:
                if not (stream.schedules and mind_timers) and await self.bus.has_stream(stream.name):
                    continue
                if stream.name == subjects.INBOX and await self.bus.next(subjects.LOG, subjects.every_log, 0):
                    # If the inbox was lost, its successor must count from above every cursor in the log, or new
                    # commands would pass for applied ones. No inbox has taken a million a second since 1970.
                    stream = dataclasses.replace(stream, first_sequence=int(self.bus.now() * 1_000_000))
                await self.bus.declare(dataclasses.replace(stream, replicas=replicas), mind_schedules=mind_timers)

        await persist(declare_all, DECLARE_SECONDS)
        self._erasures = self._erasures or await self.bus.subscribe(subjects.erasures, self._forget)

    async def replicate(self, replicas: int) -> None:
        """Copy each stream that is on fewer servers than this to more."""
        for stream in self.subjects.streams:
            await persist(partial(self.bus.replicate, stream.name, replicas), DECLARE_SECONDS)

    async def _forget(self, packet: Packet) -> None:
        """Nothing is served from a cache without a look at the log. This only keeps erased data out of memory."""
        address = msgspec.json.decode(packet.data, type=Address)
        self.log.cache.take(address)
        self.inbox.forget(address)
