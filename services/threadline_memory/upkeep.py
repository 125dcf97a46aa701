"""What is done between requests. No answer depends on it: a request brings its own scope up to date."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from threadline.errors import ThreadlineError, UnavailableError
from threadline.memory.requests import Scope
from threadline.store import Store
from threadline_memory.database import Database
from threadline_memory.scopes import Scopes, id_of
from threadline_memory.vectors import BATCH as EMBEDDED_AT_ONCE
from threadline_memory.vectors import Vectors

log = structlog.get_logger()

PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 30.0
SURVEY_SECONDS = 60.0
"""How often every scope is checked for missing vectors, which a replica that died may have left."""
BATCH = 1000
MAX_NOTED = 10_000
TIDY_AFTER = 5000

# The table's file changes with each rebuild and each restore, and the reading then starts again.
_MOVED = """
select pg_relation_filenode('commits'), subject, sequence from (select) as always left join (
    select subject, sequence from commits
    where strpos(subject, '.%%%%') > 0 and sequence > %(after)s order by sequence limit %(limit)s
) as moved on true
"""
_EXPIRED = """
select tenant, kind, owner from memory_scopes where scope = any(array(
    select scope from memories where expires_at <= to_timestamp(%(now)s) order by expires_at limit %(limit)s
))
"""


class Upkeep:
    def __init__(self, store: Store, database: Database, scopes: Scopes, vectors: Vectors | None) -> None:
        self._store = store
        self._database = database
        self._scopes = scopes
        self._vectors = vectors
        self._tables, self._position = 0, 0
        self._unembedded: dict[str, None] = {}
        self._survey_at = 0.0
        self._since_tidy = 0

    def note(self, scope: str) -> None:
        """This scope may have memories with no vector. If there is no room to note it, a survey finds it."""
        if self._vectors and len(self._unembedded) < MAX_NOTED:
            self._unembedded[scope] = None

    async def run(self) -> None:
        await asyncio.gather(
            _repeat("keep memory's tables up to date", self._follow, PAUSE_SECONDS),
            _repeat("clear expired memories", self._clear_expired, PAUSE_SECONDS),
            _repeat("embed memories, so search is by words only", self._embed, LONGEST_PAUSE_SECONDS),
        )

    async def _follow(self) -> bool:
        """Catch up the scopes that nobody asks for, as after a rebuild, or a crash between a commit and its rows."""
        rows = await self._database.rows(_MOVED, {"after": self._position, "limit": BATCH})
        if rows[0][0] != self._tables:
            self._tables, self._position, self._survey_at = rows[0][0], 0, 0.0
            return True
        moved = {scope: at for _, subject, at in rows if subject and (scope := self._scopes.named_by(subject))}
        for scope in await self._scopes.short_of(moved):
            try:
                await self._scopes.catch_up(scope)
            except UnavailableError:
                raise
            except ThreadlineError as error:
                log.warning("passed over a scope of memory", tenant=scope.tenant, kind=scope.kind, reason=str(error))
            self.note(id_of(scope))
        self._position = max(row[2] or self._position for row in rows)
        return len(rows) == BATCH

    async def _clear_expired(self) -> bool:
        rows = await self._database.rows(_EXPIRED, {"now": self._store.bus.now(), "limit": BATCH})
        for row in rows:
            await self._scopes.clear_expired(Scope(*row))
        return bool(rows)

    async def _embed(self) -> bool:
        if self._vectors is None:
            return False
        now = asyncio.get_running_loop().time()
        if now >= self._survey_at and not self._unembedded:
            self._unembedded = dict.fromkeys(await self._vectors.behind(MAX_NOTED))
            self._survey_at = now + (SURVEY_SECONDS if len(self._unembedded) < MAX_NOTED else 0)
        if not self._unembedded:
            if self._since_tidy >= TIDY_AFTER:
                await self._vectors.tidy()
                self._since_tidy = 0
            return False
        # One batch, then to the back of the queue, so that a large scope holds up no other.
        del self._unembedded[scope := next(iter(self._unembedded))]
        is_whole = False
        try:
            is_whole = await self._vectors.fill_in(scope)
        finally:
            if not is_whole:
                self._unembedded[scope] = None
        self._since_tidy += 1 if is_whole else EMBEDDED_AT_ONCE
        return True


async def _repeat(what: str, work: Callable[[], Awaitable[bool]], longest_pause: float) -> None:
    """`work` says whether there is more to do at once.

    A trouble is logged once, if it lasts for a second try. As a stack starts, the llm service is late.
    """
    last_reason, logged, pause = "", "", PAUSE_SECONDS
    while True:
        try:
            has_more = await work()
            last_reason, logged, pause = "", "", PAUSE_SECONDS
        except Exception as error:
            has_more, pause = False, min(2 * pause, longest_pause)
            if str(error) == last_reason != logged:
                logged = last_reason
                trace = None if isinstance(error, ThreadlineError) else error
                log.warning(f"cannot {what}", reason=str(error), exc_info=trace)
            last_reason = str(error)
        await asyncio.sleep(0 if has_more else pause)
