"""Search by meaning. Vectors are made after the write, from the rows, so an embedder that fails loses nothing.

Each model has a table of its own, so that two are never compared, even while replicas differ in a rolling change.
A search scans the signs of one scope's vectors, a bit for each dimension, and then ranks the nearest by the whole
vector. Unlike a graph index, that takes no time to build and cannot miss a small scope among large ones.
"""

import asyncio
from contextlib import suppress
from typing import Any, LiteralString, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import psycopg
from psycopg import sql

from threadline.core.values import Failure, digest, encode
from threadline.errors import ThreadlineError
from threadline_memory.database import Database, MissingTableError
from threadline_memory.embedders import Embedder
from threadline_memory.words import text_of

BATCH = 64
SHORTLIST = 300
"""A scope of this size or less is ranked exactly."""
SAMPLE = 4000
MAX_DIMENSIONS = 16_000
MAX_TEXT_CHARACTERS = 2000
"""How much of a memory is embedded. In any script, that fits the context of hosted models."""
TRIAL_TEXT = "memory"

_REFUSALS = ("provider_rejected", "context_overflow")

_EXTENSION = """
select nspname from pg_extension join pg_namespace on pg_namespace.oid = extnamespace
where extname = 'vector' and string_to_array(extversion, '.')::int[] >= '{0,7}'
"""
_CREATE = """
select pg_advisory_xact_lock(hashtextextended({name}, 0));
create table if not exists {table} (
    scope uuid,
    id bigint,
    signs bit({dimensions}), -- Both are null for a text that the model refused.
    embedding {pgvector}.halfvec({dimensions}),
    primary key (scope, id) include (signs),
    foreign key (scope, id) references memories on delete cascade
);
comment on table {table} is {model}
"""
# A scope's memories are embedded in the order of their ids, so the highest says how far that has got.
_PENDING = """
select id, key, value::text from memories
where scope = %(scope)s and id > coalesce((select max(id) from {table} where scope = %(scope)s), 0)
order by id limit %(limit)s
"""
_BEHIND = """
select replace(scope::text, '-', '') from memory_scopes s
where (select max(id) from memories where scope = s.scope)
    > coalesce((select max(id) from {table} where scope = s.scope), 0)
order by random() limit %(limit)s
"""
_INSERT = """
insert into {table}
select scope, id, {pgvector}.binary_quantize(embedding), {pgvector}.l2_normalize(embedding)
from unnest(%(ids)s::bigint[], %(vectors)b::text[]::{pgvector}.vector[]) as made (id, embedding)
cross join lateral (select scope from memories where scope = %(scope)s and id = made.id for key share) as still_there
on conflict do nothing
"""
# Sorting costs more than scanning. The shortlist of a sample bounds that of the whole, so most rows need no sorting.
_NEAREST = """
with differences as not materialized (
    select id, signs operator({pgvector}.<~>) {pgvector}.binary_quantize(%(vector)s::{pgvector}.vector) as bits
    from {table} where scope = %(scope)s
), bound as (
    select bits from (select bits from differences limit %(sample)s) as sample
    order by bits offset %(shortlist)s limit 1
), shortlist as (
    select id from differences where bits <= (select coalesce(min(bits), 'infinity') from bound)
    order by bits limit %(shortlist)s
)
select id from (
    select id, -(
        embedding operator({pgvector}.<#>) {pgvector}.l2_normalize(%(vector)s::{pgvector}.vector)::{pgvector}.halfvec
    ) as similarity
    from {table} where scope = %(scope)s and id = any(array(select id from shortlist))
) as near
where similarity >= %(least)s
order by similarity desc, id desc limit %(limit)s
"""


class NoVectorsError(ThreadlineError):
    """Meaning cannot be searched now. Words still can."""


class RefusedError(NoVectorsError):
    pass


class Space(NamedTuple):
    """The vectors that can be compared with each other."""

    model: str
    dimensions: int
    pgvector: str
    """The extension's schema."""

    def fill(self, statement: LiteralString) -> sql.Composed:
        name = f"memory_vectors_{digest((self.model, self.dimensions))[:12]}"
        names = {"table": sql.Identifier(name), "pgvector": sql.Identifier(self.pgvector)}
        return sql.SQL(statement).format(name=name, model=self.model, dimensions=self.dimensions, **names)


class Vectors:
    """Scopes are given by id. Any method may raise `NoVectorsError`."""

    def __init__(self, database: Database, embed: Embedder, min_similarity: float) -> None:
        self._database = database
        self._embedder = embed
        self._min_similarity = min_similarity
        self._space: Space | None = None
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def embed(self, texts: list[str]) -> tuple[Space, list[str]]:
        """Each vector as Postgres reads it."""
        pgvector = self._space.pgvector if self._space else await self._find_pgvector()
        made = await self._embedder([text[:MAX_TEXT_CHARACTERS] for text in texts])
        if made.error:
            raise _explain(made.error)
        lengths = {len(vector) for vector in made.vectors}
        if len(made.vectors) != len(texts) or len(lengths) != 1 or not 0 < min(lengths) <= MAX_DIMENSIONS:
            raise NoVectorsError(
                f"{made.model} did not give one vector of 1 to {MAX_DIMENSIONS} numbers for each text."
            )
        space = Space(made.model, min(lengths), pgvector)
        if space != self._space:
            await self._database.rows(space.fill(_CREATE))
            self._space = space
        return space, [encode(vector).decode() for vector in made.vectors]

    async def nearest(self, scope: str, space: Space, vector: str, limit: int) -> list[int]:
        bounds = {"least": self._min_similarity, "sample": SAMPLE, "shortlist": SHORTLIST, "limit": limit}
        return [id for (id,) in await self._rows(space, _NEAREST, scope=scope, vector=vector, **bounds)]

    async def behind(self, limit: int) -> list[str]:
        """Scopes that have memories with no vector. The order is random, so that replicas share the work."""
        return [scope for (scope,) in await self._rows(await self._current(), _BEHIND, limit=limit)]

    async def fill_in(self, scope: str) -> bool:
        """Embed one batch of the scope's memories. True if none is left without a vector."""
        async with self._turns.setdefault(scope, asyncio.Lock()):
            space = await self._current()
            pending = await self._rows(space, _PENDING, scope=scope, limit=BATCH + 1)
            if batch := pending[:BATCH]:
                vectors = await self._embed_apart([text_of(key, msgspec.json.decode(value)) for _, key, value in batch])
                if self._space != space:
                    return False  # The model has changed, and the new one's table has its own place to go on from.
                await self._rows(space, _INSERT, scope=scope, ids=[id for id, *_ in batch], vectors=vectors)
            return len(pending) <= BATCH

    async def tidy(self) -> None:
        """After many inserts. Until a vacuum, a scan of the signs has to visit every row."""
        await self._rows(await self._current(), "vacuum (analyze, skip_locked) {table}")

    async def _current(self) -> Space:
        return self._space or (await self.embed([TRIAL_TEXT]))[0]

    async def _embed_apart(self, texts: list[str]) -> list[str | None]:
        """A batch that is refused is halved until the text at fault stands alone. That one is left to full text."""
        try:
            return [*(await self.embed(texts))[1]]
        except RefusedError:
            if half := len(texts) // 2:
                return await self._embed_apart(texts[:half]) + await self._embed_apart(texts[half:])
        await self.embed([TRIAL_TEXT])  # If this is refused too, the text is not to blame.
        return [None]

    async def _find_pgvector(self) -> str:
        if not (rows := await self._database.rows(_EXTENSION)):
            # Not in the namespace's schema, since dropping that would take other schemas' vectors with it.
            with suppress(psycopg.Error, MissingTableError):
                await self._database.rows("create extension if not exists vector schema public")
            rows = await self._database.rows(_EXTENSION)
        if not rows:
            raise NoVectorsError(
                "Postgres lacks pgvector 0.7 or later. Install it, and run `create extension vector` as a superuser."
            )
        return str(rows[0][0])

    async def _rows(self, space: Space, statement: LiteralString, **parameters: Any) -> list[tuple[Any, ...]]:
        try:
            return await self._database.rows(space.fill(statement), parameters or None)
        except MissingTableError:
            self._space = None  # The schema was dropped. The next vector makes the table again.
            raise
        except psycopg.DataError:
            raise NoVectorsError(f"{space.model} gave numbers that Postgres cannot hold.") from None


def _explain(failure: Failure) -> NoVectorsError:
    return (RefusedError if failure.code in _REFUSALS else NoVectorsError)(failure.message)
