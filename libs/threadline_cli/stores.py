"""How a command reaches both the log and Postgres."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TypeVar

import uvloop

from threadline.client import Client
from threadline.client.connecting import STACK_FILE, connect, locate
from threadline.errors import SetupError
from threadline.logs import configure_logging
from threadline.postgres.tables import Tables
from threadline.store import Store
from threadline_cli.connection import with_client

T = TypeVar("T")


def app_folder(given: Path | None) -> Path:
    """By default that of the local stack, which may be above this one."""
    if given is not None:
        if not given.is_dir():
            raise SetupError(f"There is no folder {given}.")
        return given.resolve()
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / STACK_FILE).exists()), here)


def with_stores(work: Callable[[Store, str], Awaitable[T]], folder: Path | None = None) -> T:
    """`work` is given the store and the database's URL."""
    location = locate(folder)
    if (url := location.database_url) is None:
        raise SetupError("Set THREADLINE_DATABASE_URL to the Postgres database.")

    async def connected() -> T:
        async with connect(location.nats_url, namespace=location.namespace) as client:
            return await work(client.store, url)

    configure_logging("error")
    return uvloop.run(connected())


def with_tables(read: Callable[[Tables, str], Awaitable[T]]) -> T:
    """`read` is given the tables, once they have caught up with the log, and the tenant."""
    if (url := locate().database_url) is None:
        raise SetupError("This list comes from Postgres. Set THREADLINE_DATABASE_URL.")

    async def caught_up(client: Client) -> T:
        async with aclosing(Tables(url, client.store.subjects.namespace, "cli")) as tables:
            await tables.catch_up(client.store)
            return await read(tables, client.tenant)

    return with_client(caught_up)
