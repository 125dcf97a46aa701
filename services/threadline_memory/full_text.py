"""Search by words, in a time that does not grow with how common they are.

Any word may match, and a rare one counts for more. Ranking every match of a common word would take too long, so the
candidates are every match of the rarest words, and then a bounded number of those that have several of the others.
"""

import math
from collections.abc import Iterable, Mapping

from psycopg import sql

from threadline.memory.requests import Scope
from threadline_memory.database import Database
from threadline_memory.scopes import id_of, mark_of
from threadline_memory.words import searchable

MAX_WORDS = 64
"""Of a longer text, the rarest."""
RARE_MATCHES = 1000
COMMON_MATCHES = 100
MAX_JOINED = 4
NEWEST = 4000
"""Words that are common enough to fill their share from this many memories are looked for there first."""

_COUNTS = """
select word, memories, (select size from memory_scopes where scope = %(scope)s)
from memory_words
where scope = %(scope)s and word = any(search_words(%(text)s, %(mark)s))
order by memories, word limit %(limit)s
"""
# The scope is checked outside, where it cannot lead the planner to walk all of a scope's rows.
_CANDIDATES = sql.SQL("(select scope, id, words from memories where words {} {}::text[] limit {})")
# The index lists every match before it gives the first, so it is asked only if the newest memories fall short.
_NEWEST_FIRST = sql.SQL("""(
    select * from (select scope, id, words from memories where scope = %(scope)s order by id desc limit {newest}) as new
    where words @> {words}::text[]
    union all {indexed}
    limit {limit}
)""")
_RANKED = sql.SQL("""
select id from (select distinct on (id) id, words from ({}) as found where scope = %(scope)s) as candidates
order by
    (select sum(weight) from unnest(%(words)s::text[], %(weights)s::float8[]) as asked (word, weight)
        where word = any(words)) desc,
    cardinality(words), id desc
limit %(limit)s
""")


def weights(counts: Mapping[str, int], among: int) -> dict[str, float]:
    """BM25's weight for each word, given how many of so many texts have it."""
    return {word: math.log(1 + (max(among, count) - count + 0.5) / (count + 0.5)) for word, count in counts.items()}


async def by_words(database: Database, scope: Scope, text: str, limit: int) -> list[int]:
    """The ids of the best matches, best first."""
    parameters = {"scope": id_of(scope), "mark": mark_of(scope), "text": searchable(text), "limit": MAX_WORDS}
    rows = await database.rows(_COUNTS, parameters)
    if not rows:
        return []
    counts = {word: count for word, count, _ in rows}
    size = rows[0][2]
    weighed = weights(counts, size)
    parameters |= {"words": list(weighed), "weights": list(weighed.values()), "limit": limit}
    candidates = sql.SQL(" union all ").join(_candidates(counts, weighed, size, limit))
    return [id for (id,) in await database.rows(_RANKED.format(candidates), parameters)]


def _candidates(
    counts: Mapping[str, int], weighed: Mapping[str, float], size: int, limit: int
) -> Iterable[sql.Composed]:
    """`counts` has the rarest word first."""
    rare, common, matches = list[str](), list[str](), 0
    for word, count in counts.items():
        matches += count
        (rare if matches <= RARE_MATCHES else common).append(word)
    if rare:
        yield _CANDIDATES.format(sql.SQL("&&"), rare, RARE_MATCHES)
        if counts[rare[-1]] >= limit and sum(weighed[word] for word in common) < weighed[rare[-1]]:
            return  # All the common words together could not lift a memory above these.
    for joined in range(1, min(len(common), MAX_JOINED) + 1):
        words = common[:joined]
        indexed = _CANDIDATES.format(sql.SQL("@>"), words, COMMON_MATCHES)
        if NEWEST * math.prod(counts[word] / size for word in words) < COMMON_MATCHES:
            yield indexed
        else:
            yield _NEWEST_FIRST.format(newest=NEWEST, words=words, indexed=indexed, limit=COMMON_MATCHES)
