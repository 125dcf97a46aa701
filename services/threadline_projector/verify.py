"""Comparing the log with its copy in Postgres, on a system that goes on working.

Only what the projector says that it has copied is compared. Each difference is looked at a second time, since an
erasure removes a commit from one store before the other.
"""

import asyncio
import time
from collections.abc import Callable, Sequence

import psycopg
from msgspec import Struct
from psycopg import AsyncConnection

from threadline.bus import Stored
from threadline.core.thread import Address
from threadline.errors import DamagedError, ErasedError, NewerFormatError
from threadline.postgres.connections import connect, connection_string, rows_of
from threadline.postgres.tables import end_of_log
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import address_of
from threadline.store.tombstones import is_tombstone
from threadline_projector.batches import BATCH_COMMITS, read_through
from threadline_projector.copies import is_erased, is_piece_lost, log_subject
from threadline_projector.database import explained
from threadline_projector.stranded import Strand, Unfinished, examine

MAX_FINDINGS = 1000
"""Of each kind. More are counted, and mended, but not listed."""
STALL_SECONDS = 5.0
"""How long tables that are behind may stand still."""
POLL_SECONDS = 0.05
SECOND_LOOK_SECONDS = 1.0
PAGE = 1000

_COMMITS = """
select subject, sequence, data from (
    select *, sum(octet_length(data)) over (order by sequence) - octet_length(data) as bytes_before
    from (select * from commits where sequence > %s and sequence <= %s order by sequence limit %s) as page
) as measured
where bytes_before < 16000000 order by sequence
"""


class Finding(Struct, omit_defaults=True):
    kind: str
    detail: str
    tenant: str | None = None
    thread: str | None = None
    sequence: int | None = None
    woken: bool = False


class Verification(Struct):
    commits: int = 0
    blob_pieces: int = 0
    unfinished_threads: int = 0
    behind: int = 0
    """How many sequences of the log the projector had yet to copy, and were not compared."""
    counts: dict[str, int] = {}
    woken: int = 0
    findings: list[Finding] = []

    @property
    def is_sound(self) -> bool:
        return sum(self.counts.values()) == self.woken


async def verify(
    store: Store, database_url: str, *, wake: bool = False, report: Callable[[int, int], None] = lambda *_: None
) -> Verification:
    """`report` is told how far the log has been read, and its end."""
    with explained():
        async with await connect(connection_string(database_url, "verify"), store.subjects.namespace) as connection:
            return await _Verifier(store, connection).run(wake, report)


class _Verifier:
    def __init__(self, store: Store, connection: AsyncConnection) -> None:
        self._store = store
        self._connection = connection
        self._result = Verification()

    async def run(self, wake: bool, report: Callable[[int, int], None]) -> Verification:
        copied = await self._await_projector()
        end, unfinished, after = await end_of_log(self._store), Unfinished(), 0
        self._result.behind = max(0, end - (copied or (0,))[0])
        async for batch in read_through(self._store, 0, end):
            for item in batch:
                if item.logged:
                    unfinished.see(*item.logged)
                elif is_tombstone(item.stored.data):
                    unfinished.threads.pop(address_of(item.stored.subject), None)
                elif item.problem and not await is_erased(self._store, item.stored):
                    self._note("unreadable_commit", item.problem.detail, item.stored)
            through = batch[-1].stored.sequence
            if copied and after < copied[0]:
                await self._compare(after, min(through, copied[0]), [item.stored for item in batch])
            report(after := through, end)
        if copied:
            await self._compare(after, copied[0], [])
            await self._compare_blobs(copied[1])
            for name, error in await rows_of(self._connection, "select name, error from projections()"):
                if error:
                    self._note("failing_projection", f"The projection {name!r} is held up. {error}")
        await self._find_stranded(list(unfinished.threads), wake)
        return self._result

    async def _await_projector(self) -> tuple[int, int] | None:
        """Its positions in the log and in the blobs, once it is seen to move or to be up to date."""
        end, deadline, first = await end_of_log(self._store), time.monotonic() + STALL_SECONDS, None
        query = (
            "select l.sequence, b.sequence, l.halted from progress l, progress b where (l.stream, b.stream) = (%s, %s)"
        )
        while True:
            try:
                await self._connection.execute("select from commits, blobs limit 0")
                ((log, blobs, halted),) = await rows_of(self._connection, query, ["log", "blobs"])
            except (psycopg.errors.UndefinedTable, ValueError):
                self._note("no_tables", "Postgres lacks the projector's tables. Run `threadline rebuild`.")
                return None
            first = log if first is None else first
            if halted:
                self._note("halted", halted)
            elif log < end and log == first:
                if time.monotonic() < deadline:
                    await asyncio.sleep(POLL_SECONDS)
                    continue
                self._note(
                    "stalled", "The tables are behind, and do not move. `threadline status` shows the projector."
                )
            return log, blobs

    async def _compare(self, after: int, through: int, messages: Sequence[Stored]) -> None:
        """`messages` are all that the log has between the two sequences, and perhaps more."""
        unmatched = {stored.sequence: stored for stored in messages if stored.sequence <= through}
        self._result.commits += len(unmatched)
        while after < through:
            cursor = await self._connection.execute(_COMMITS, [after, through, BATCH_COMMITS], binary=True)
            rows = [Stored(*row) for row in await cursor.fetchall()]
            for row in rows:
                stored = unmatched.pop(row.sequence, None)
                if stored is None:
                    if not await is_erased(self._store, row):
                        self._note("extra_commit", "Postgres has this commit, and the log does not.", row)
                elif (row.subject, row.data) != (stored.subject.replace("\0", "%00"), stored.data):
                    self._note("differing_commit", "Postgres has other bytes for this commit than the log.", stored)
            after = rows[-1].sequence if rows else through
        for stored in unmatched.values():
            if not await is_erased(self._store, stored):
                self._note("missing_commit", "The log has this commit, and Postgres does not.", stored)

    async def _compare_blobs(self, through: int) -> None:
        store, after = self._store, ""
        async for piece in scan(store.bus, store.subjects.BLOBS, ">", 0, through):
            if piece.sequence > through:
                break
            self._result.blob_pieces += 1
            query = "select data = %b from blobs where subject = %s"
            same = await rows_of(self._connection, query, [piece.data, piece.subject.replace("\0", "%00")])
            if same != [(True,)] and not await is_erased(store, piece):
                kind, has = ("differing_blob", "has other bytes for") if same else ("missing_blob", "lacks")
                self._note(kind, f"Postgres {has} the piece {_piece(piece.subject)} of a blob.", piece)
        query = "select subject, sequence from blobs where subject > %s order by subject limit %s"
        while rows := await rows_of(self._connection, query, [after, PAGE]):
            for subject, sequence in rows:
                if await is_piece_lost(store, subject):
                    detail = f"Only Postgres has the piece {_piece(subject)} of a blob."
                    self._note("extra_blob", detail, Stored(subject, sequence, b""))
            after = rows[-1][0]

    async def _find_stranded(self, addresses: list[Address], wake: bool) -> None:
        self._result.unfinished_threads = len(addresses)
        suspects = [address for address in addresses if await self._examine(address)]
        if suspects:
            await asyncio.sleep(SECOND_LOOK_SECONDS)  # A timer that fires is in no stream for a moment.
        for address in suspects:
            for kind, detail, mend in await self._examine(address):
                if wake and mend:
                    await mend()
                    self._result.woken += 1
                self._add(Finding(kind, detail, address.tenant, address.thread, woken=wake and bool(mend)))

    async def _examine(self, address: Address) -> list[Strand]:
        try:
            return await examine(self._store, address)
        except (ErasedError, NewerFormatError):
            return []
        except DamagedError as error:
            self._add(Finding("damaged_thread", str(error), address.tenant, address.thread))
            return []

    def _note(self, kind: str, detail: str, message: Stored | None = None) -> None:
        finding = Finding(kind, detail, sequence=message and message.sequence)
        if message and message.subject.count(".") >= 3:
            address = address_of(log_subject(message.subject))
            finding.tenant, finding.thread = address.tenant, address.thread
        self._add(finding)

    def _add(self, finding: Finding) -> None:
        count = self._result.counts[finding.kind] = self._result.counts.get(finding.kind, 0) + 1
        if count <= MAX_FINDINGS:
            self._result.findings.append(finding)


def _piece(subject: str) -> str:
    return ".".join(subject.split(".")[-2:])
