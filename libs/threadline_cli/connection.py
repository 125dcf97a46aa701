"""How a command reaches the stack."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from threadline.client import Client, connect
from threadline.client.connecting import Connection, locate
from threadline.logs import configure_logging
from threadline.store.subjects import DEFAULT_TENANT

T = TypeVar("T")


def own_tenant() -> str:
    return os.environ.get("THREADLINE_TENANT") or DEFAULT_TENANT


def connection(folder: Path | None = None, tenant: str | None = None) -> Connection:
    """To the stack of this folder, which is by default the current one."""
    # Left as it is, structlog would print the client's warnings to standard output, among the results.
    configure_logging("warning")
    tenant = own_tenant() if tenant is None else tenant
    if folder is None or folder == Path.cwd():
        return connect(tenant=tenant)
    location = locate(folder)
    return connect(location.nats_url, namespace=location.namespace, tenant=tenant)


def with_client(work: Callable[[Client], Awaitable[T]], tenant: str | None = None) -> T:
    async def connected() -> T:
        async with connection(tenant=tenant) as client:
            return await work(client)

    return asyncio.run(connected())
