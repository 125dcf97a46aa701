"""Keeping a projection going, whatever happens to Postgres."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psycopg
import structlog

from threadline.errors import ThreadlineError
from threadline.postgres import connection_string
from threadline.store import Store
from threadline.tasks import Tasks
from threadline_projector.database import Database, UnfitError
from threadline_projector.projection import HaltedError, Projection
from threadline_projector.retention import Retention

log = structlog.get_logger()

RETRY_SECONDS = 0.5
REMINDER_SECONDS = 60.0
"""How often the same trouble is logged."""


@asynccontextmanager
async def serve(store: Store, database_url: str, retention_days: float | None = None) -> AsyncIterator[list[str]]:
    """Starts even if Postgres is down. Raises `SetupError` for a malformed URL or a schema that is too new."""
    conninfo = connection_string(database_url, "projector")
    with suppress(psycopg.Error):
        await (await Database.open(conninfo, store.subjects.namespace)).close()
    tasks = Tasks()
    tasks.spawn(_keep_projecting(store, conninfo))
    if retention_days is not None:
        tasks.spawn(Retention(store, conninfo, retention_days * 86400).run())
    try:
        yield []
    finally:
        await tasks.cancel()  # A batch is written whole or not at all, so there is nothing to drain.


async def _keep_projecting(store: Store, conninfo: str) -> None:
    loop = asyncio.get_running_loop()
    last_reason, remind_at = "", 0.0
    while True:
        try:
            await _project(store, conninfo)
        except Exception as error:
            reason = " ".join(str(error).split())
            if reason != last_reason or loop.time() > remind_at:
                last_reason, remind_at = reason, loop.time() + REMINDER_SECONDS
                _report(error, reason)
        await asyncio.sleep(RETRY_SECONDS)


async def _project(store: Store, conninfo: str) -> None:
    # Opening the database creates what is missing, which is all that a dropped schema needs.
    database = await Database.open(conninfo, store.subjects.namespace)
    try:
        await Projection(store, database).follow()
    finally:
        await database.close()


def _report(error: Exception, reason: str) -> None:
    match error:
        case HaltedError():
            log.error("the projector has halted", reason=reason)
        case psycopg.errors.UndefinedTable():
            log.warning("a table is missing: if the whole schema is dropped, it is rebuilt", reason=reason)
        case psycopg.Error() | ThreadlineError() | UnfitError():
            log.warning("cannot project, and will keep trying", reason=reason)
        case _:
            log.error("the projector failed, and will start again", exc_info=error)
