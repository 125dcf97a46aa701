"""Making the tables again from the log, while the old ones serve.

New tables are filled in a schema beside the old. Then, in one transaction, the old ones are locked, the new ones take
the last few commits, and the two change places. The projector knows nothing of this: its next batch finds the position
moved, as if another replica had been quicker.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Literal, NamedTuple

import psycopg
from msgspec import Struct
from psycopg import AsyncConnection, sql

from threadline.bus import Stored
from threadline.errors import ConflictError, NewerFormatError, SetupError, UnavailableError
from threadline.postgres.connections import connect, connection_string, rows_of
from threadline.postgres.tables import end_of_log
from threadline.projections import Projection as Declared
from threadline.store import Store
from threadline_projector import custom, custom_tables
from threadline_projector.copies import is_lost
from threadline_projector.database import Database, explained
from threadline_projector.losses import Losses
from threadline_projector.projection import HaltedError, Projection
from threadline_projector.schema import migrate
from threadline_projector.staging import drop, staging_schema, take_turn
from threadline_projector.swap import Swap

PATIENCE_SECONDS = 120.0
"""For others' transactions to end, and for the new tables to gain on the log."""
NEAR_SECONDS = 0.3
"""The old tables are locked only once catching up takes less than this."""
LAST_STRETCH_SECONDS = 5.0
RETRY_SECONDS = 0.5

# One that keeps a single view of the database would find the new tables as they were when it began.
_OLDER_TRANSACTIONS = """
select pid from pg_stat_activity
where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()
    and age(backend_xmin) >= age(%s::text::xid8::xid)
"""


class Progress(NamedTuple):
    projection: str | None
    """None for the built-in tables."""
    phase: Literal["building", "checking", "waiting"]
    sequence: int
    end: int
    events: int


class Rebuilt(Struct):
    projection: str | None
    events: int = 0
    sequence: int = 0
    seconds: float = 0.0
    problems: int = 0
    """Commits that the built-in tables leave out."""
    error: str | None = None
    """Why a projection's old tables were left as they are."""


async def rebuild(
    store: Store,
    database_url: str,
    projections: Sequence[Declared] = (),
    *,
    built_in: bool = True,
    memory: bool = False,
    discard: bool = False,
    report: Callable[[Progress], None] = lambda progress: None,
) -> list[Rebuilt]:
    """The built-in tables, and then each projection's. `discard` gives up what the log has lost."""
    conninfo, namespace = connection_string(database_url, "rebuild"), store.subjects.namespace
    with explained():
        async with await connect(conninfo, namespace) as connection:
            if not await take_turn(connection, namespace):
                raise ConflictError("Another rebuild of these tables is under way. Wait for it to end.")
            start = partial(_Rebuild, store, conninfo, connection, report)
            results = [await start(None).built_in(memory=memory, discard=discard)] if built_in else []
            return results + [await start(each.name).custom(each) for each in projections]


class _Rebuild:
    def __init__(
        self,
        store: Store,
        conninfo: str,
        connection: AsyncConnection,
        report: Callable[[Progress], None],
        projection: str | None,
    ) -> None:
        self._store = store
        self._conninfo = conninfo
        self._connection = connection
        self._report = report
        self._namespace = store.subjects.namespace
        self._staging = staging_schema(self._namespace)
        self._result = Rebuilt(projection)
        self._end = 0

    async def built_in(self, *, memory: bool, discard: bool) -> Rebuilt:
        swap = Swap(self._connection, self._namespace, self._staging, whole=False, memory=memory or discard)
        losses = Losses(self._store, self._connection, self._staging)
        await migrate(self._connection, self._namespace)
        async with self._beside():
            database = await Database.open(self._conninfo, self._staging)

            async def catch_up() -> None:
                self._end = await end_of_log(self._store)
                try:
                    await Projection(self._store, database).catch_up(self._end, self._reached)
                except HaltedError as error:
                    raise ConflictError(f"Nothing was changed. {error}") from None

            async def last_look() -> None:
                if not discard:
                    await losses.refuse(self._end, is_last=True)

            try:
                await swap.check()
                await catch_up()
                self._tell("checking")
                if not discard:
                    await losses.refuse(self._end)
                await swap.clear_damaged_memory()
                await self._exchange(swap, catch_up, last_look)
            finally:
                await database.close()
        ((self._result.problems,),) = await rows_of(
            self._connection, "select count(*) from problems where code <> 'nul'"
        )
        return self._result

    async def custom(self, projection: Declared) -> Rebuilt:
        try:
            await self._custom(projection)
        except (custom_tables.ProjectionError, SetupError, ConflictError, NewerFormatError) as error:
            self._result.error = f"{error} {error.__cause__ or ''}".strip()
        return self._result

    async def _custom(self, projection: Declared) -> None:
        connection, live = self._connection, custom_tables.schema_of(self._namespace, projection.name)
        swap = Swap(connection, live, self._staging, whole=True)
        await connection.execute(sql.SQL("set search_path = {}").format(sql.Identifier(self._namespace)))
        await custom_tables.exists(connection, self._namespace, projection.name, live)
        last = await rows_of(connection, "select subject, sequence, data from commits order by sequence desc limit 1")
        if last and await is_lost(self._store, Stored(*last[0])):
            raise ConflictError("The log has lost commits that Postgres has. Run `threadline restore` first.")
        async with self._beside(), custom.feeding(self._store, self._conninfo, self._staging, projection) as feeder:

            async def catch_up() -> None:
                self._end = await custom.built_in_position(connection, self._namespace)
                await feeder.catch_up(self._end, self._reached)

            async def last_look() -> None:
                await connection.execute(sql.SQL("create schema if not exists {}").format(sql.Identifier(live)))

            await swap.check()
            await catch_up()
            await self._exchange(swap, catch_up, last_look)

    @asynccontextmanager
    async def _beside(self) -> AsyncIterator[None]:
        began = time.monotonic()
        await drop(self._connection, self._staging)
        try:
            yield
        finally:
            with suppress(psycopg.Error):  # The projector sweeps up what is left.
                await self._connection.execute("set lock_timeout = '2s'")
                await drop(self._connection, self._staging)
                await self._connection.execute("reset lock_timeout")
        self._result.seconds = round(time.monotonic() - began, 3)

    async def _exchange(
        self, swap: Swap, catch_up: Callable[[], Awaitable[None]], last_look: Callable[[], Awaitable[None]]
    ) -> None:
        connection = self._connection
        ((filled,),) = await rows_of(connection, "select pg_current_xact_id()::text::bigint - 1")
        await swap.copy_indexes()
        await swap.analyze()
        deadline, why = time.monotonic() + PATIENCE_SECONDS, ""
        while time.monotonic() < deadline:
            began = time.monotonic()
            await catch_up()
            if time.monotonic() - began > NEAR_SECONDS:
                why = "the log grew faster than the new tables"
                continue
            if older := await rows_of(connection, _OLDER_TRANSACTIONS, [filled]):
                why = f"a transaction of the Postgres process {older[0][0]} stayed open"
            else:
                why = "a transaction kept the old tables locked"
                errors = psycopg.errors
                with suppress(errors.QueryCanceled, errors.LockNotAvailable, errors.DeadlockDetected):
                    async with connection.transaction():
                        await swap.lock()
                        await self._last_stretch(catch_up)
                        await last_look()
                        await swap.exchange()
                    return
            self._tell("waiting")
            await asyncio.sleep(RETRY_SECONDS)
        raise UnavailableError(f"The old tables were not replaced, since for {PATIENCE_SECONDS:g} s {why}. Try again.")

    async def _last_stretch(self, catch_up: Callable[[], Awaitable[None]]) -> None:
        try:
            await asyncio.wait_for(catch_up(), LAST_STRETCH_SECONDS)
        except TimeoutError:
            raise UnavailableError(
                "The old tables were not replaced, since the last commits were slow. Try again."
            ) from None

    def _reached(self, sequence: int, events: int) -> None:
        self._result.sequence = sequence
        self._result.events += events
        self._tell("building")

    def _tell(self, phase: Literal["building", "checking", "waiting"]) -> None:
        result = self._result
        self._report(Progress(result.projection, phase, result.sequence, self._end, result.events))
