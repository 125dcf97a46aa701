"""Search of past runs, by the words of their input and output. The runs come from the projector's tables."""

import asyncio
import re
from collections import Counter
from typing import Any, LiteralString

import msgspec
from psycopg import sql

from threadline.core.values import as_text, encode
from threadline.errors import InvalidError, UnavailableError
from threadline.memory.requests import PastRun, Scope
from threadline.postgres.tables import end_of_log
from threadline.store import Store
from threadline_memory.database import Database
from threadline_memory.full_text import weights
from threadline_memory.words import searchable

MAX_RUNS = 5000
"""Only a scope's latest runs are searched."""
MAX_INDEXED_CHARACTERS = 20_000
"""Of an input, and of an output."""
EXCERPT_CHARACTERS = 600
BATCH = 200
CATCH_UP_SECONDS = 3.0
POLL_SECONDS = 0.025

# A run that a fork has inherited is part of that thread's conversation, but its user had it once, in the source.
_WHOSE = {"user": sql.SQL("user_id = %(owner)s and not inherited"), "thread": sql.SQL("thread = %(owner)s")}

# A direct call is not part of any conversation. If hooks held the input, it is taken as they let it through, since
# what a guardrail kept from the model must not reach it by this road.
_RUNS = sql.SQL("""
with runs as (
    select tenant, thread, run, agent, queued_at, output,
        case when started_event is not null then input else (
            select jsonb_path_query_first(messages, '$[0].parts[*] ? (@.type == "text").text')::json
            from history_edits e where (e.thread, e.tenant, e.run) = (r.thread, r.tenant, r.run)
            order by event limit 1
        ) end as input
    from run_records r
    where tenant = %(tenant)s and {whose} and state = 'completed' and options -> 'action' is null
    order by queued_at desc limit {most}
)
{rest}
""")
_UNINDEXED = """
select thread, run, input::text, output::text from runs
where not exists (select from run_words w where (w.thread, w.tenant, w.run) = (runs.thread, runs.tenant, runs.run))
limit %(limit)s
"""
_INDEX = """
insert into run_words
select tenant, thread, run, search_words(content, '')
from json_to_recordset(%(runs)s::json) as new (thread text, run text, content text)
cross join lateral (
    select tenant from run_records where (thread, tenant, run) = (new.thread, %(tenant)s, new.run) for key share
) as still_there
on conflict do nothing
"""
_MATCHES = """
select thread, run, array(select word from unnest(%(words)s::text[]) as word where word = any(words)),
    (select count(*) from runs)
from runs join run_words using (thread, tenant, run)
where words && %(words)s::text[]
order by queued_at desc
"""
_TEXTS = """
select thread, run, agent, extract(epoch from queued_at)::float8, input::text, output::text
from json_to_recordset(%(runs)s::json) as best (thread text, run text, place integer)
join runs using (thread, run)
order by place
"""


class Conversations:
    def __init__(self, store: Store, database: Database) -> None:
        self._store = store
        self._database = database

    async def search(self, scope: Scope, text: str, limit: int) -> list[PastRun]:
        if scope.kind not in _WHOSE:
            raise InvalidError(
                "An agent's conversations are not searched, since they are those of all its users. "
                "Search a user's or a thread's."
            )
        await self._await_projector()
        await self._index(scope)
        query = "select search_words(%(text)s, '')"
        [(words,)] = await self._database.rows(query, {"text": searchable(text)})
        matches = await self._select(scope, _MATCHES, words=words)
        if not matches:
            return []
        weighed = weights(Counter(word for _, _, found, _ in matches for word in found), matches[0][3])
        matches.sort(key=lambda match: -sum(weighed[word] for word in match[2]))
        best = [{"thread": each[0], "run": each[1], "place": place} for place, each in enumerate(matches[:limit])]
        rarest = sorted(weighed, key=weighed.__getitem__, reverse=True)
        return [
            PastRun(thread, run, agent, at, _excerpt(_text(input), rarest), _excerpt(_text(output), rarest))
            for thread, run, agent, at, input, output in await self._select(scope, _TEXTS, runs=encode(best).decode())
        ]

    async def _await_projector(self) -> None:
        end, loop = await end_of_log(self._store), asyncio.get_running_loop()
        deadline = loop.time() + CATCH_UP_SECONDS
        query = "select from progress where stream = 'log' and sequence >= %(end)s"
        while end and not await self._database.rows(query, {"end": end}):
            if loop.time() > deadline:
                raise UnavailableError("The projector is behind, so conversations would be missed. Check that it runs.")
            await asyncio.sleep(POLL_SECONDS)

    async def _index(self, scope: Scope) -> None:
        while rows := await self._select(scope, _UNINDEXED, limit=BATCH):
            runs = [
                {"thread": thread, "run": run, "content": searchable(f"{_text(input)} {_text(output)}")}
                for thread, run, input, output in rows
            ]
            await self._database.rows(_INDEX, {"tenant": scope.tenant, "runs": encode(runs).decode()})

    async def _select(self, scope: Scope, rest: LiteralString, **parameters: Any) -> list[tuple[Any, ...]]:
        statement = _RUNS.format(whose=_WHOSE[scope.kind], most=MAX_RUNS, rest=sql.SQL(rest))
        return await self._database.rows(statement, {"tenant": scope.tenant, "owner": scope.owner, **parameters})


def _text(json: str | None) -> str:
    return as_text(msgspec.json.decode(json))[:MAX_INDEXED_CHARACTERS] if json else ""


def _excerpt(text: str, stems: list[str]) -> str:
    """The part around the first of these stems that can be found as it is, or else the beginning."""
    if len(text) <= EXCERPT_CHARACTERS:
        return text
    found = next(filter(None, (re.search(re.escape(stem), text, re.IGNORECASE) for stem in stems)), None)
    start = max(0, min(found.start() - EXCERPT_CHARACTERS // 3, len(text) - EXCERPT_CHARACTERS)) if found else 0
    end = start + EXCERPT_CHARACTERS
    return f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"
