"""The gateway from start to drain."""

import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from threadline.postgres.tables import Tables
from threadline.store import Store
from threadline.tasks import Tasks
from threadline_gateway.access import Access
from threadline_gateway.app import App
from threadline_gateway.door import Door
from threadline_gateway.policy import Policy
from threadline_gateway.rates import Rates
from threadline_gateway.server import require_loopback, running
from threadline_gateway.tracing import traced


@asynccontextmanager
async def serve(
    store: Store,
    listener: socket.socket,
    *,
    api_key: str | None = None,
    database_url: str | None = None,
    policy: Policy | None = None,
    drain: float = 30.0,
) -> AsyncIterator[list[str]]:
    """Answer on `listener`, which comes from `server.listen`."""
    store.relays_checkpoints = True
    policy = policy or Policy.model_construct()
    access, tasks = Access(store, api_key, policy), Tasks()
    await access.keyring.start()
    if not access.has_keys:
        require_loopback(listener.getsockname()[0])
    async with aclosing(Tables(database_url, store.subjects.namespace, "gateway")) as tables:
        door = Door(store, tables, access, Rates(policy))
        async with running(traced(App(door)), listener, drain):
            tasks.spawn(door.keep_watch())
            try:
                yield []
            finally:
                door.close()
                await tasks.cancel()
