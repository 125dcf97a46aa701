"""The gateway from start to drain."""

import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from threadline.client import Client
from threadline.store import Store
from threadline.tables import Tables
from threadline_gateway.access import Access
from threadline_gateway.app import App
from threadline_gateway.context import Context
from threadline_gateway.server import running


@asynccontextmanager
async def serve(
    store: Store,
    listener: socket.socket,
    *,
    api_key: str | None = None,
    database_url: str | None = None,
    drain: float = 30.0,
) -> AsyncIterator[list[str]]:
    """Answer on `listener`, which comes from `server.listen`."""
    async with aclosing(Tables(database_url, store.subjects.namespace, "gateway")) as tables:
        context = Context(Client(store), tables)
        async with running(App(context, Access(api_key)), listener, drain):
            try:
                yield []
            finally:
                context.closing.set()
