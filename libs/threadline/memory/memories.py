"""One scope's memories, for clients, tools and hooks."""

import asyncio
import builtins
import functools
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from threadline.bus.base import MAX_MESSAGE_BYTES
from threadline.core.values import digest, encode
from threadline.errors import InvalidError, SetupError, TooLargeError, UnavailableError
from threadline.memory import requests
from threadline.memory.faults import as_error
from threadline.memory.options import ScopeKind
from threadline.memory.requests import (
    DEFAULT_PAGE,
    DEFAULT_RESULTS,
    MemoryEntry,
    MemoryMatches,
    MemoryPage,
    MemoryReply,
    PastRun,
)
from threadline.store import Store
from threadline.tasks import persist, wait_from_thread

P = ParamSpec("P")
T = TypeVar("T")
W = TypeVar("W", requests.Remember, requests.Forget)

PATIENCE_SECONDS = 10.0
"""How long a call is tried again while the service or Postgres is away. It covers a restart of either."""

_replies = msgspec.json.Decoder(MemoryReply)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _awaited(
    method: Callable[Concatenate["Memories", P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Memories", P], Coroutine[Any, Any, T]]:
    """In a tool that is not async, the call would otherwise give a coroutine, and the write would be lost unseen."""

    @functools.wraps(method)
    def call(self: "Memories", /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T]:
        if _running_loop() is None:
            raise SetupError(f"In a function that is not async, write memory.blocking.{method.__name__}(...).")
        return method(self, *args, **kwargs)

    return call


class Memories:
    """The memories of the thread, user or agent `owner`. A read sees every write that returned before it began.

    With `id_prefix`, code that is run again under the same prefix does not repeat the writes that it has made.
    What is written is erased with `thread`. `loop` is the store's, and by default the one that is running.
    """

    def __init__(
        self,
        store: Store,
        tenant: str,
        scope: ScopeKind,
        owner: str,
        id_prefix: str | None = None,
        *,
        thread: str | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.scope = requests.Scope(tenant, scope, owner)
        self.scope.check()
        self._store = store
        self._id_prefix = id_prefix
        self._thread = thread
        self._written: Counter[str] = Counter()
        self._loop = loop or _running_loop()

    @property
    def blocking(self) -> "BlockingMemories":
        """The same methods, for a function that runs in a thread."""
        if self._loop is None or self._loop is _running_loop():
            raise SetupError("`blocking` is for functions that run in a thread. In an async one, await the method.")
        return BlockingMemories(self, self._loop)

    @_awaited
    async def remember(
        self, key: str, value: Any, *, ttl: float | None = None, short_term: bool = False, id: str | None = None
    ) -> MemoryEntry:
        """Store any JSON value, in place of what the key held.

        It lasts `ttl` seconds. Without one it lasts an hour if it is `short_term`, and otherwise until it is forgotten.
        A repeat with the same `id` changes nothing.
        """
        requests.Recall(key).check()
        return (await self.remember_all({key: value}, ttl=ttl, short_term=short_term, id=id))[0]

    @_awaited
    async def remember_all(
        self, values: Mapping[str, Any], *, ttl: float | None = None, short_term: bool = False, id: str | None = None
    ) -> builtins.list[MemoryEntry]:
        """As `remember`, for several keys in one write."""
        if not isinstance(values, Mapping):
            raise InvalidError("`remember_all` takes a mapping of keys to values.")
        lifetime = requests.SHORT_TERM_SECONDS if short_term and ttl is None else ttl
        return (await self._write(requests.Remember("unnamed", dict(values), lifetime), id)).memories

    @_awaited
    async def forget(self, key: str, *, id: str | None = None) -> bool:
        """Whether there was such a memory."""
        return (await self._write(requests.Forget("unnamed", key), id)).found

    @_awaited
    async def recall(self, key: str) -> MemoryEntry | None:
        return next(iter((await self._ask(requests.Recall(key))).memories), None)

    @_awaited
    async def list(self, *, after: str | None = None, limit: int = DEFAULT_PAGE) -> MemoryPage:
        return await self.query(after=after, limit=limit)

    @_awaited
    async def query(
        self, *, prefix: str = "", pattern: Any = None, after: str | None = None, limit: int = DEFAULT_PAGE
    ) -> MemoryPage:
        """Those whose key begins with `prefix`, and whose value contains `pattern`, such as `{"size": "M"}`."""
        reply = await self._ask(requests.Query(prefix, pattern, after, limit))
        return MemoryPage(reply.memories, reply.next)

    @_awaited
    async def search(self, text: str, *, limit: int = DEFAULT_RESULTS) -> MemoryMatches:
        """By words and, if an embedding model is set, by meaning."""
        reply = await self._ask(requests.Search(text, limit))
        return MemoryMatches(reply.memories, reply.note)

    @_awaited
    async def search_conversations(self, text: str, *, limit: int = DEFAULT_RESULTS) -> builtins.list[PastRun]:
        """This user's or this thread's completed runs, by the words of their input and output. Best first."""
        return (await self._ask(requests.SearchConversations(text, limit))).runs

    async def _write(self, write: W, id: str | None) -> MemoryReply:
        write.check()
        if id is None and self._id_prefix is not None:
            # By content, not by order, since a second attempt may write other things, or in another order.
            content = digest(write)
            self._written[content] += 1
            id = digest((self._id_prefix, content, self._written[content]))
        return await self._ask(msgspec.structs.replace(write, id=self._store.bus.unique() if id is None else id))

    async def _ask(self, operation: requests.Operation) -> MemoryReply:
        operation.check()
        store, request = self._store, encode(requests.MemoryRequest(self.scope, operation, self._thread))
        if len(request) > MAX_MESSAGE_BYTES:  # Nor would it fit in a commit.
            raise TooLargeError(
                f"One write of {len(request)} bytes is over the limit of {MAX_MESSAGE_BYTES}. Split it."
            )

        async def attempt() -> MemoryReply:
            answer = await store.bus.request(store.subjects.memory_calls, request, requests.ANSWER_SECONDS + 1)
            if answer is None:
                raise UnavailableError("The memory service does not answer. `threadline status` shows if it runs.")
            reply = _replies.decode(answer)
            if reply.error:
                raise as_error(reply.error)
            return reply

        return await persist(attempt, PATIENCE_SECONDS)


def _blocking(
    method: Callable[Concatenate[Memories, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingMemories", P], T]:
    @functools.wraps(method)
    def call(self: "BlockingMemories", /, *args: P.args, **kwargs: P.kwargs) -> T:
        async def work() -> T:
            return await method(self._memories, *args, **kwargs)

        return wait_from_thread(work(), self._loop)

    return call


class BlockingMemories:
    """Has the methods of `Memories`, which it runs on the loop of their connection."""

    def __init__(self, memories: Memories, loop: asyncio.AbstractEventLoop) -> None:
        self._memories = memories
        self._loop = loop

    remember = _blocking(Memories.remember)
    remember_all = _blocking(Memories.remember_all)
    forget = _blocking(Memories.forget)
    recall = _blocking(Memories.recall)
    list = _blocking(Memories.list)
    query = _blocking(Memories.query)
    search = _blocking(Memories.search)
    search_conversations = _blocking(Memories.search_conversations)


def one_scope(thread: str | None, user: str | None, agent: str | None) -> tuple[ScopeKind, str]:
    named: dict[ScopeKind, str | None] = {"thread": thread, "user": user, "agent": agent}
    given = [(kind, owner) for kind, owner in named.items() if owner is not None]
    if len(given) != 1:
        raise InvalidError("Say whose memories: give exactly one of `thread`, `user` and `agent`.")
    return given[0]
