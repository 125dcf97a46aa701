"""Following the log into one database connection.

Replicas do not take turns. Each reads on from the stored position, and a batch is written only if that has not moved.
"""

import asyncio
from collections.abc import Callable, Sequence

import structlog

from threadline.bus import Stored
from threadline.store import Store
from threadline.store.reading import scan
from threadline_projector.batches import BATCH_COMMITS, Item, read_batch, read_through
from threadline_projector.database import Database, OvertakenError, Position, UnfitError
from threadline_projector.rows import project

log = structlog.get_logger()

PAUSE_SECONDS = 0.1
"""Between reads when caught up. A statement costs as much as several runs' rows, so large batches are cheap ones."""

CHECK_SECONDS = 1.0
"""How soon an idle projector notices a dropped schema, a replaced log, or a blob that no commit names."""

BATCH_PIECES = 16


class HaltedError(Exception):
    """The log is not the one that the tables came from."""


class Projection:
    def __init__(self, store: Store, database: Database) -> None:
        self._store = store
        self._database = database

    async def follow(self) -> None:
        """Ends only with an error."""
        while True:
            try:
                await self._follow_from(await self._database.position())
            except OvertakenError:
                await asyncio.sleep(PAUSE_SECONDS)

    async def catch_up(self, through: int, reached: Callable[[int, int], None]) -> Position:
        """For the only writer of its tables. `reached` is told of each batch: its last sequence, and its events."""
        position = await self._database.position()
        if halted := await self._why_halt(position):
            raise HaltedError(halted)
        position = await self._copy_blobs(position)
        batches = read_through(self._store, position.log, through)
        batch = await anext(batches, None)
        while batch:
            writing = asyncio.create_task(self._write(position.log, batch))
            try:
                following = await anext(batches, None)  # While Postgres is at work.
                await writing
            finally:
                writing.cancel()
                await asyncio.gather(writing, return_exceptions=True)
            position = position._replace(log=batch[-1].stored.sequence, last_commit=batch[-1].stored.data)
            reached(position.log, sum(len(item.logged.commit.events) for item in batch if item.logged))
            batch = following
        return position

    async def _follow_from(self, position: Position) -> None:
        """Project for `CHECK_SECONDS`."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + CHECK_SECONDS
        halted = await self._why_halt(position)
        if halted != position.halted:
            await self._database.set_halted(halted)
        if halted:
            raise HaltedError(halted)
        position = await self._copy_blobs(position)
        while loop.time() < deadline:
            batch = await read_batch(self._store, position.log)
            if batch:
                if await self._why_halt(position):
                    return
                if any(item.logged and item.logged.commit.blob for item in batch):
                    position = await self._copy_blobs(position)  # So that Postgres never has a commit without its blob.
                await self._write(position.log, batch)
                position = position._replace(log=batch[-1].stored.sequence, last_commit=batch[-1].stored.data)
            if len(batch) < BATCH_COMMITS:
                await asyncio.sleep(PAUSE_SECONDS)

    async def _why_halt(self, position: Position) -> str | None:
        """Postgres may hold the only copy of a log that was lost, so it is never mixed with another."""
        if position.log == 0:
            return None
        subjects = self._store.subjects
        found = await self._store.bus.next(subjects.LOG, subjects.every_log, position.log - 1)
        if (
            found is None
        ):  # In a cluster, Postgres may have had it from a server that is ahead of the one that answered.
            await self._store.bus.confirm_leader(subjects.LOG)
            found = await self._store.bus.next(subjects.LOG, subjects.every_log, position.log - 1)
        if found is None:
            evidence = f"it ends before sequence {position.log}, which Postgres already has"
        elif found.sequence == position.log and position.last_commit not in (None, found.data):
            evidence = f"its sequence {position.log} is not the commit that Postgres has"
        else:
            return None
        return (
            f"The log has been replaced: {evidence}. The Postgres schema {subjects.namespace!r} may be the only copy "
            "of the old one. Bring that back with `threadline restore`, or rename the schema to project the new log."
        )

    async def _copy_blobs(self, position: Position) -> Position:
        """As far as the last piece that is stored now."""
        pieces: list[Stored] = []
        async for piece in scan(self._store.bus, self._store.subjects.BLOBS, ">", position.blobs):
            pieces.append(piece)
            if len(pieces) == BATCH_PIECES:
                position, pieces = await self._write_blobs(position, pieces), []
        return await self._write_blobs(position, pieces) if pieces else position

    async def _write_blobs(self, position: Position, pieces: Sequence[Stored]) -> Position:
        await self._database.write_blobs(position.blobs, pieces)
        return position._replace(blobs=pieces[-1].sequence)

    async def _write(self, after: int, batch: Sequence[Item]) -> None:
        """A batch that Postgres refuses is halved until the commit at fault stands alone. That one is only stored."""
        changes = project(item.logged for item in batch if item.logged)
        problems = [item.problem for item in batch if item.problem]
        try:
            await self._database.write_commits(after, [item.stored for item in batch], changes, problems)
        except UnfitError as error:
            if half := len(batch) // 2:
                await self._write(after, batch[:half])
                await self._write(batch[half - 1].stored.sequence, batch[half:])
            elif batch[0].logged:
                await self._write(after, [batch[0].refused(str(error))])
            else:
                raise
        else:
            for problem in problems:
                if problem.code != "nul":
                    log.warning("passed over a commit: see the table problems", sequence=problem.sequence)
