"""How a command reaches the stack."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from threadline.client import Client, connect
from threadline.client.connecting import Connection, locate
from threadline.logs import configure_logging

T = TypeVar("T")


def connection(folder: Path | None = None) -> Connection:
    """To the stack of this folder, which is by default the current one."""
    # Left as it is, structlog would print the client's warnings to standard output, among the results.
    configure_logging("warning")
    if folder is None or folder == Path.cwd():
        return connect()
    location = locate(folder)
    return connect(location.nats_url, namespace=location.namespace)


def with_client(work: Callable[[Client], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connection() as client:
            return await work(client)

    return asyncio.run(connected())
