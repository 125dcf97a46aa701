"""How a command reaches both the log and Postgres."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import uvloop

from threadline.client.connecting import STACK_FILE, connect, locate
from threadline.errors import SetupError
from threadline.logs import configure_logging
from threadline.store import Store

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
