"""How a command reaches the stack."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from threadline.client import Client, connect
from threadline.client.connecting import Connection
from threadline.logs import configure_logging

T = TypeVar("T")


def connection() -> Connection:
    # Left as it is, structlog would print the client's warnings to standard output, among the results.
    configure_logging("warning")
    return connect()


def with_client(work: Callable[[Client], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connection() as client:
            return await work(client)

    return asyncio.run(connected())
