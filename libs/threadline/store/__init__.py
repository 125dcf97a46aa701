"""Where everything is kept on the bus."""

from threadline.bus import Bus
from threadline.store.blobs import Blobs
from threadline.store.inbox import Inbox
from threadline.store.log import Log
from threadline.store.registry import Registry
from threadline.store.subjects import DEFAULT_NAMESPACE, Subjects
from threadline.store.tickets import Tickets
from threadline.tasks import persist


class Store:
    """One namespace's streams, over one connection."""

    def __init__(self, bus: Bus, namespace: str = DEFAULT_NAMESPACE) -> None:
        self.bus = bus
        self.subjects = Subjects(namespace)
        self.blobs = Blobs(bus, self.subjects)
        self.log = Log(bus, self.subjects, self.blobs)
        self.inbox = Inbox(bus, self.subjects, self.blobs)
        self.tickets = Tickets(bus, self.subjects)
        self.registry = Registry(bus, self.subjects)

    async def declare(self) -> None:
        """Create the streams that are missing. Every service does this as it starts."""

        async def declare_all() -> None:
            for stream in self.subjects.streams:
                await self.bus.declare(stream)

        await persist(declare_all, patience=30)
