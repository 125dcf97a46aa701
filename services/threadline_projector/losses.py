"""What a rebuild would lose: commits and blobs that only the old tables have."""

from collections.abc import AsyncIterator
from typing import Any

from psycopg import AsyncConnection, sql

from threadline.bus import Stored
from threadline.errors import ConflictError
from threadline.postgres.connections import rows_of
from threadline.store import Store
from threadline_projector.copies import HEADER_BYTES, is_lost, is_piece_lost

PAGE = 1000

_ONLY_OLD_COMMITS = """
select sequence, subject, substring(data for {header}) from {live}.commits as old
where sequence > %(after)s and sequence <= %(through)s and not exists (
    select from {staging}.commits as new
    where new.sequence = old.sequence and new.sequence > %(after)s and new.data = old.data
)
order by sequence limit %(limit)s
"""
_ONLY_OLD_PIECES = """
select subject from {live}.blobs as old
where subject > %(after)s and not exists (select from {staging}.blobs as new where new.subject = old.subject)
order by subject limit %(limit)s
"""


class Losses:
    def __init__(self, store: Store, connection: AsyncConnection, staging: str) -> None:
        self._store = store
        self._connection = connection
        self._staging = staging
        self._checked = 0

    async def refuse(self, copied: int, *, is_last: bool = False) -> None:
        """The new tables reach `copied`. SQL finds what only the old have, and the log says whether it was erased."""
        through = 2**63 - 1 if is_last else copied
        names = {"live": sql.Identifier(self._store.subjects.namespace), "staging": sql.Identifier(self._staging)}
        commits = sql.SQL(_ONLY_OLD_COMMITS).format(header=HEADER_BYTES, **names)
        async for row in self._only_old("commits", commits, self._checked, through):
            if await is_lost(self._store, commit := Stored(row[1], row[0], row[2])):
                raise _only_copy(f"the commit at sequence {commit.sequence}, on {commit.subject}")
        async for (subject,) in self._only_old("blobs", sql.SQL(_ONLY_OLD_PIECES).format(**names), "", through):
            if await is_piece_lost(self._store, subject):
                raise _only_copy(f"the piece of a blob {subject}")
        self._checked = copied

    async def _only_old(
        self, table: str, query: sql.Composed, after: int | str, through: int
    ) -> AsyncIterator[tuple[Any, ...]]:
        """In pages by the first column. A table that has been dropped holds nothing to lose."""
        if (await rows_of(self._connection, "select to_regclass(%s) is null", [table]))[0][0]:
            return
        while rows := await rows_of(self._connection, query, {"after": after, "through": through, "limit": PAGE}):
            for row in rows:
                yield row
            after = rows[-1][0]


def _only_copy(what: str) -> ConflictError:
    return ConflictError(
        f"Nothing was changed, since Postgres holds the only copy of something that the log has lost: {what}. "
        "`threadline verify` lists all of it, and `threadline restore` brings a lost log back. "
        "To give it up for good, rebuild with --discard-lost."
    )
