"""Keeping a projection going, whatever happens to Postgres."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import psycopg
import structlog

from threadline.errors import SetupError, ThreadlineError
from threadline.postgres.connections import connection_string
from threadline.postgres.tables import Tables
from threadline.projections import Projection as Declared
from threadline.store import Store
from threadline.tasks import Tasks, in_thread
from threadline.telemetry.instruments import instruments
from threadline_projector import custom
from threadline_projector.custom_tables import ProjectionError
from threadline_projector.database import Database, UnfitError
from threadline_projector.projection import HaltedError, Projection
from threadline_projector.retention import Retention
from threadline_projector.staging import sweep_leftovers

log = structlog.get_logger()

RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 10.0
"""For a user's projection."""
REMINDER_SECONDS = 60.0
"""How often the same trouble is logged."""


@asynccontextmanager
async def serve(
    store: Store,
    database_url: str,
    retention_days: float | None = None,
    projections: Sequence[Declared] = (),
    folder: Path | None = None,
) -> AsyncIterator[list[str]]:
    """Starts even if Postgres is down. Raises `SetupError` for a malformed URL or a schema that is too new.

    It keeps `projections`, and those of the app in `folder`.
    """
    conninfo = connection_string(database_url, "projector")
    with suppress(psycopg.Error):
        await (await Database.open(conninfo, store.subjects.namespace)).close()
    tasks, tables = Tasks(), Tables(database_url, store.subjects.namespace, "projector")
    if instruments.meters:
        from threadline.telemetry.lag import lag_gauges

        instruments.meters.export(*lag_gauges(store, tables))
    tasks.spawn(_keep_going(partial(_project, store, conninfo), _report))
    if retention_days is not None:
        tasks.spawn(Retention(store, conninfo, retention_days * 86_400).run())
    tasks.spawn(sweep_leftovers(conninfo, store.subjects.namespace))
    tasks.spawn(_start_custom(store, conninfo, tasks, projections, folder))
    try:
        yield []
    finally:
        await tasks.cancel()  # A batch is written whole or not at all, so there is nothing to drain.
        await tables.aclose()


async def _start_custom(
    store: Store, conninfo: str, tasks: Tasks, projections: Sequence[Declared], folder: Path | None
) -> None:
    if folder is not None:
        # The built-in tables wait for no app, however slow or broken.
        projections = [*projections, *await in_thread(partial(_load, folder))]
    for each in projections:
        follow = partial(custom.follow, store, conninfo, each)
        tasks.spawn(_keep_going(follow, partial(_report_custom, each.name), LONGEST_RETRY_SECONDS))


def _load(folder: Path) -> list[Declared]:
    from threadline.config.app_file import AppFile

    try:
        return list(AppFile(folder).app.projections.values())
    except SetupError as error:
        log.warning("cannot load the app, so any projections of its own stand still", reason=str(error))
        return []


async def _keep_going(
    work: Callable[[], Awaitable[None]], report: Callable[[Exception, str], None], longest_pause: float = RETRY_SECONDS
) -> None:
    """The pause doubles for as long as the trouble stays the same."""
    loop = asyncio.get_running_loop()
    last_reason, remind_at, pause = "", 0.0, RETRY_SECONDS
    while True:
        try:
            await work()
        except Exception as error:
            reason = " ".join(str(error).split())
            pause = min(2 * pause, longest_pause) if reason == last_reason else RETRY_SECONDS
            if reason != last_reason or loop.time() > remind_at:
                last_reason, remind_at = reason, loop.time() + REMINDER_SECONDS
                report(error, reason)
        await asyncio.sleep(pause)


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
            log.warning(
                "a table is missing: unless the whole schema was dropped, run `threadline rebuild`", reason=reason
            )
        case psycopg.Error() | ThreadlineError() | UnfitError():
            log.warning("cannot project, and will keep trying", reason=reason)
        case _:
            log.error("the projector failed, and will start again", exc_info=error)


def _report_custom(name: str, error: Exception, reason: str) -> None:
    if isinstance(error, ProjectionError):
        log.error("a projection failed, and will try again", projection=name, reason=reason, exc_info=error.__cause__)
    else:
        trace = None if isinstance(error, psycopg.Error | ThreadlineError) else error
        log.warning("a projection is held up", projection=name, reason=reason, exc_info=trace)
