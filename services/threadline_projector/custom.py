"""Feeding a user's projection from the log.

It has its own thread, connection, schema and position, so whatever it does, it shares no lock with the built-in tables.
It never runs ahead of them: if the log is lost, what it has seen is then in Postgres, and comes back with a restore.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import psycopg
from psycopg import sql

from threadline.errors import ConflictError, NewerFormatError, SetupError
from threadline.postgres.connections import connect, rows_of
from threadline.projections import Projection
from threadline.store import Store
from threadline_projector.batches import Item, read_through
from threadline_projector.copies import is_erased
from threadline_projector.custom_tables import CustomTables, ProjectionError, mark_of, schema_of
from threadline_projector.projection import PAUSE_SECONDS
from threadline_projector.side_loop import SideLoop

CLOSE_SECONDS = 0.5


class Feeder:
    def __init__(self, store: Store, side: SideLoop, tables: CustomTables) -> None:
        self._store = store
        self._side = side
        self._tables = tables

    async def catch_up(self, through: int, reached: Callable[[int, int], None] = lambda *_: None) -> None:
        """It gives way at once to another replica that is at work. A failure is noted in the schema, and raised."""
        try:
            await self._catch_up(through, reached)
        except (ProjectionError, SetupError, ConflictError, NewerFormatError) as error:
            with suppress(psycopg.Error):
                await self._side.run(self._tables.set_error(str(error)))
            raise

    async def _catch_up(self, through: int, reached: Callable[[int, int], None]) -> None:
        store = self._store
        after, mark, error = await self._side.run(self._tables.place())
        if after and (after != through or error):
            found = await store.bus.next(store.subjects.LOG, store.subjects.every_log, after - 1)
            if found is None or (found.sequence == after and mark_of(found.data) != mark):
                raise ConflictError("Its tables came from another log. Run `threadline rebuild`.")
        if error and after >= through:
            await self._side.run(self._tables.set_error(None))
        async for batch in read_through(store, after, through):
            while batch:
                if not (count := await self._write(after, batch)):
                    return
                after = batch[count - 1].stored.sequence
                reached(after, sum(len(item.logged.commit.events) for item in batch[:count] if item.logged))
                batch = batch[count:]

    async def _write(self, after: int, batch: list[Item]) -> int:
        """As much of the batch as comes before a commit that cannot be applied. Only an erased one is passed over."""
        for index, item in enumerate(batch):
            if item.problem and item.problem.code == "newer_format" and not await is_erased(self._store, item.stored):
                if not index:
                    raise NewerFormatError(item.problem.detail)
                batch = batch[:index]
                break
        while True:
            try:
                return await self._side.run(self._tables.write(after, batch))
            except ProjectionError as error:
                failed = error.item
                if index := batch.index(failed):
                    batch = batch[:index]
                elif failed.logged and await is_erased(self._store, failed.stored):
                    batch = [Item(failed.stored, None)]  # The events that led to it may be gone already.
                else:
                    raise


@asynccontextmanager
async def feeding(store: Store, conninfo: str, schema: str, projection: Projection) -> AsyncIterator[Feeder]:
    async with SideLoop(f"projection {projection.name}") as side:
        tables = await side.run(CustomTables.open(conninfo, store.subjects.namespace, schema, projection))
        try:
            yield Feeder(store, side, tables)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(side.run(tables.close()), CLOSE_SECONDS)


async def built_in_position(connection: psycopg.AsyncConnection, namespace: str) -> int:
    query = sql.SQL("select sequence from {} where stream = 'log' and halted is null")
    rows = await rows_of(connection, query.format(sql.Identifier(namespace, "progress")))
    return int(rows[0][0]) if rows else 0


async def follow(store: Store, conninfo: str, projection: Projection) -> None:
    """Ends only with an error."""
    namespace = store.subjects.namespace
    async with (
        await connect(conninfo, namespace) as connection,
        feeding(store, conninfo, schema_of(namespace, projection.name), projection) as feeder,
    ):
        while True:
            await feeder.catch_up(await built_in_position(connection, namespace))
            await asyncio.sleep(PAUSE_SECONDS)
