"""One request, carried out. Direct calls and tools both come here."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence

from threadline.errors import UnavailableError
from threadline.memory.events import Forgotten, Remembered
from threadline.memory.requests import (
    Forget,
    MemoryEntry,
    MemoryReply,
    Operation,
    Query,
    Recall,
    Remember,
    Scope,
    Search,
    SearchConversations,
)
from threadline.store import Store
from threadline_memory.conversations import Conversations
from threadline_memory.database import Database
from threadline_memory.entries import Entries
from threadline_memory.full_text import by_words
from threadline_memory.scopes import Commit, Scopes, id_of
from threadline_memory.vectors import NoVectorsError, Vectors

MEANING_SECONDS = 3.0
"""How long a search waits for the embedding model before it makes do with words."""
RANKED = 60
"""How many of each ranking are fused."""
FUSION_DAMPING = 60
"""The constant of reciprocal rank fusion."""

_WORDS_ONLY = "Only words were searched."


class Operations:
    """`wrote` is told of each scope that may have memories with no vector."""

    def __init__(
        self, store: Store, database: Database, scopes: Scopes, vectors: Vectors | None, wrote: Callable[[str], None]
    ) -> None:
        self._database = database
        self._scopes = scopes
        self._vectors = vectors
        self._wrote = wrote
        self._conversations = Conversations(store, database)
        self._entries = Entries(store.bus, database)

    async def perform(self, scope: Scope, operation: Operation, thread: str | None = None) -> MemoryReply:
        scope.check()
        operation.check()
        if isinstance(operation, SearchConversations):
            return MemoryReply(runs=await self._conversations.search(scope, operation.text, operation.limit))
        if isinstance(operation, Remember | Forget):
            commit = await self._scopes.write(scope, operation, thread)
            self._wrote(id_of(scope))
            return _outcome(commit)
        place = await self._scopes.catch_up(scope)
        match operation:
            case Recall():
                return MemoryReply(await self._entries.by_key(scope, operation.key))
            case Query():
                return MemoryReply(*await self._entries.page(scope, operation))
            case Search():
                return await self._search(scope, operation) if place.events else MemoryReply()

    async def bearing_on(self, scope: Scope, text: str, limit: int) -> list[MemoryEntry]:
        """The best matches, then the newest. A greeting matches nothing, and should still bring up the user's name."""
        matches = []
        if text.strip():
            matches = (await self.perform(scope, Search(text, limit))).memories
        else:
            scope.check()
            await self._scopes.catch_up(scope)
        newest = await self._entries.newest(scope, limit) if len(matches) < limit else []
        return list({entry.key: entry for entry in (*matches, *newest)}.values())[:limit]

    async def _search(self, scope: Scope, search: Search) -> MemoryReply:
        worded, (meant, note) = await asyncio.gather(
            by_words(self._database, scope, search.text, RANKED), self._by_meaning(id_of(scope), search.text)
        )
        return MemoryReply(await self._entries.by_ids(scope, fuse(worded, meant), search.limit), note=note)

    async def _by_meaning(self, scope: str, text: str) -> tuple[list[int], str | None]:
        if (vectors := self._vectors) is None:
            return [], f"{_WORDS_ONLY} To search by meaning too, set memory.embedding_model."
        filling = asyncio.create_task(self._fill_in(vectors, scope))
        try:
            async with asyncio.timeout(MEANING_SECONDS) as limit:
                space, (vector,) = await vectors.embed([text])
            await asyncio.wait([filling], timeout=(limit.when() or 0) - asyncio.get_running_loop().time())
            is_whole = filling.done() and filling.result()
            found = await vectors.nearest(scope, space, vector, RANKED)
        except NoVectorsError as error:
            return [], f"{_WORDS_ONLY} {error}"
        except TimeoutError:
            return [], f"{_WORDS_ONLY} The embedding model did not answer within {MEANING_SECONDS:g} s."
        finally:
            filling.cancel()
        if is_whole:
            return found, None
        self._wrote(scope)
        return found, "Some memories have yet to be embedded, and were searched only by their words."

    @staticmethod
    async def _fill_in(vectors: Vectors, scope: str) -> bool:
        """So that a search by meaning sees the write before it."""
        try:
            return await vectors.fill_in(scope)
        except (NoVectorsError, UnavailableError):
            return False


def fuse(*rankings: Sequence[int]) -> list[int]:
    """By rank, since a word's weight and a cosine have no scale in common. A tie goes to the newer."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, id in enumerate(ranking, 1):
            scores[id] += 1 / (FUSION_DAMPING + rank)
    return sorted(scores, key=lambda id: (-scores[id], -id))


def _outcome(commit: Commit) -> MemoryReply:
    entries = [
        MemoryEntry(event.key, event.value, commit.at, event.ttl and round(commit.at + event.ttl, 6))
        for event in commit.events
        if isinstance(event, Remembered)
    ]
    return MemoryReply(entries, found=any(event.found for event in commit.events if isinstance(event, Forgotten)))
