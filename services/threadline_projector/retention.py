"""Erasing the threads that have been idle for too long.

Postgres only suggests them. The log decides, and the tombstone is written only if the thread has not moved since.
"""

import asyncio

import psycopg
import structlog

from threadline.core.thread import Address
from threadline.erasure.eraser import Eraser
from threadline.erasure.receipts import Target
from threadline.errors import DamagedError, ErasedError, NewerFormatError, ThreadlineError
from threadline.postgres.connections import connect, rows_of
from threadline.store import Store

log = structlog.get_logger()

LONGEST_PAUSE_SECONDS = 3600.0
RETRY_SECONDS = 10.0
BATCH = 10_000

# A child goes with its parent, which may still read it. A run that a fork has inherited does not make it a child.
_IDLE = """
select tenant, thread from threads t
where updated_at < to_timestamp(%(before)s) and (thread, tenant) > (%(thread)s, %(tenant)s) and not exists (
    select from run_records r
    where (r.thread, r.tenant) = (t.thread, t.tenant)
        and (r.ended_at is null and r.joined is null or r.parent_thread is not null and r.run = r.thread)
)
order by thread, tenant limit %(limit)s
"""
_TENANTS = "select distinct name_in(split_part(part, '.', 1)) from erased_threads"


class Retention:
    def __init__(self, store: Store, conninfo: str, seconds: float) -> None:
        self._store = store
        self._conninfo = conninfo
        self._seconds = seconds
        self._may_be_unfinished = True
        """Whether a sweep, here or in a process that this one replaces, may have stopped half-way."""

    async def run(self) -> None:
        while True:
            pause = min(self._seconds / 10, LONGEST_PAUSE_SECONDS)
            try:
                await self.sweep()
            except Exception as error:
                trace = None if isinstance(error, psycopg.Error | ThreadlineError) else error
                log.warning("cannot erase old threads, and will try again", reason=str(error), exc_info=trace)
                pause = min(pause, RETRY_SECONDS)
            await asyncio.sleep(pause)

    async def sweep(self) -> None:
        """The lock only saves work: two replicas that erase the same thread do no harm."""
        schema, before = self._store.subjects.namespace, self._store.bus.now() - self._seconds
        async with await connect(self._conninfo, schema) as connection:
            lock = "select where pg_try_advisory_lock(hashtextextended(%s, 0))"
            if not (await connection.execute(lock, [f"threadline retention {schema}"])).rowcount:
                return
            was_unfinished, self._may_be_unfinished = self._may_be_unfinished, True
            if was_unfinished:
                for (tenant,) in await rows_of(connection, _TENANTS):
                    await self._finish(self._eraser(tenant))
            page = {"before": before, "thread": "", "tenant": "", "limit": BATCH}
            while rows := await rows_of(connection, _IDLE, page):
                await self._expire([Address(*row) for row in rows], before)
                page["tenant"], page["thread"] = rows[-1]
            self._may_be_unfinished = False

    async def _expire(self, addresses: list[Address], before: float) -> None:
        erasers: dict[str, Eraser] = {}
        for address in addresses:
            if sequence := await self._idle_at(address, before):
                if address.tenant not in erasers:
                    erasers[address.tenant] = self._eraser(address.tenant)
                await erasers[address.tenant].expire(address.thread, sequence)
        for eraser in erasers.values():
            await self._finish(eraser)

    async def _idle_at(self, address: Address, before: float) -> int | None:
        """The sequence of its last commit, if it and every thread below it are finished, and old enough."""
        store = self._store
        try:
            head = await store.log.head(address)
            async for recording in store.log.tree(address):
                last = recording.commits[-1]
                if last.at >= before or last.lease is not None or recording.at(recording.last).queue:
                    return None
                if await store.inbox.newest(recording.address, None):
                    return None
        except (ErasedError, DamagedError, NewerFormatError):
            return None
        return head.stored.sequence if head else None

    def _eraser(self, tenant: str) -> Eraser:
        return Eraser(self._store, Target(tenant, "retention", ""), self._conninfo)

    async def _finish(self, eraser: Eraser) -> None:
        receipt = await eraser.erase()
        if receipt.threads:
            log.info(
                "erased old threads",
                tenant=receipt.target.tenant,
                threads=len(receipt.threads),
                nats=receipt.nats,
                remaining=receipt.remaining,
            )
