"""Dictionaries in place of the memory service's tables. The tools that a model sees are the real ones."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from threadline.bus.base import Stored
from threadline.core import events as ev
from threadline.core.values import as_text
from threadline.errors import ConflictError, InvalidError, ThreadlineError
from threadline.executor import Executor
from threadline.memory import requests
from threadline.memory.faults import as_failure
from threadline.memory.options import SCOPE_KINDS
from threadline.memory.requests import MemoryEntry, MemoryReply, MemoryRequest, PastRun, Scope
from threadline.replies import replying
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import address_of, journal_of
from threadline_memory.toolboxes import Toolbox
from threadline_memory.words import searchable, text_of

T = TypeVar("T")
Write = requests.Remember | requests.Forget

SLOTS = 2048


@asynccontextmanager
async def serve(store: Store) -> AsyncIterator[list[str]]:
    memories, executor = Memories(store), Executor(store, SLOTS)
    toolboxes = [Toolbox(kind, memories) for kind in SCOPE_KINDS]
    for toolbox in toolboxes:
        await executor.serve_toolbox(toolbox.name, toolbox.perform)
        await store.registry.register(toolbox.info)
    async with replying(store.bus, store.subjects.memory_calls, MemoryRequest, memories.answer, drain=0):
        yield [toolbox.name for toolbox in toolboxes]


class Memories:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._scopes: dict[Scope, dict[str, MemoryEntry]] = defaultdict(dict)
        self._writes: dict[tuple[Scope, str], tuple[Write, MemoryReply]] = {}

    async def answer(self, request: MemoryRequest) -> MemoryReply:
        try:
            return await self.perform(request.scope, request.operation)
        except ThreadlineError as error:
            return MemoryReply(error=as_failure(error))

    async def perform(self, scope: Scope, operation: requests.Operation, thread: str | None = None) -> MemoryReply:
        scope.check()
        operation.check()
        live = self._live(scope)
        match operation:
            case requests.Remember() | requests.Forget():
                if (scope, operation.id) not in self._writes:
                    self._writes[scope, operation.id] = operation, self._write(scope, operation)
                earlier, reply = self._writes[scope, operation.id]
                if earlier != operation:
                    raise ConflictError(f"The id {operation.id!r} was used for a different write.")
                return reply
            case requests.Recall(key):
                return MemoryReply([each for each in live if each.key == key])
            case requests.Query(prefix, pattern, after, limit):
                found = [each for each in live if each.key > (after or "") and each.key.startswith(prefix)]
                found = [each for each in found if pattern is None or _contains(each.value, pattern)]
                found.sort(key=lambda each: each.key)
                return MemoryReply(found[:limit], found[limit - 1].key if len(found) > limit else None)
            case requests.SearchConversations(text, limit):
                runs = await self._past_runs(scope)
                return MemoryReply(runs=_matching(runs, text, lambda run: f"{run.input} {run.output}")[:limit])
            case requests.Search(text, limit):
                return MemoryReply(_matching(live, text, lambda each: text_of(each.key, each.value))[:limit])

    async def bearing_on(self, scope: Scope, text: str, limit: int) -> list[MemoryEntry]:
        live = self._live(scope)
        matches = _matching(live, text, lambda each: text_of(each.key, each.value))
        return [*matches, *(each for each in live if each not in matches)][:limit]

    def _live(self, scope: Scope) -> list[MemoryEntry]:
        """Newest first."""
        now, entries = self._store.bus.now(), reversed(self._scopes[scope].values())
        return [each for each in entries if each.expires_at is None or each.expires_at > now]

    def _write(self, scope: Scope, write: Write) -> MemoryReply:
        entries, now = self._scopes[scope], self._store.bus.now()
        if isinstance(write, requests.Forget):
            was_live = any(each.key == write.key for each in self._live(scope))
            entries.pop(write.key, None)
            return MemoryReply(found=was_live)
        for key, value in write.values.items():
            entries.pop(key, None)
            entries[key] = MemoryEntry(key, value, now, write.ttl and now + write.ttl)
        return MemoryReply([entries[key] for key in write.values])

    async def _past_runs(self, scope: Scope) -> list[PastRun]:
        """Newest first. An input that hooks held is taken as they let it through."""
        if scope.kind == "agent":
            raise InvalidError("An agent's conversations are not searched. Search a user's or a thread's.")
        store, runs = self._store, []
        log: list[Stored] = [each async for each in scan(store.bus, store.subjects.LOG, store.subjects.every_log, 0)]
        for address in dict.fromkeys(address_of(each.subject) for each in log if not journal_of(each.subject)):
            if address.tenant != scope.tenant or (recording := await store.log.recording(address)) is None:
                continue
            asked: dict[str, tuple[float, str]] = {}
            for entry in recording.entries():
                match entry.event:
                    case ev.RunQueued(run, input, user=user, options=options) if options.action is None:
                        if scope.owner == (user if scope.kind == "user" else address.thread):
                            asked[run] = entry.at, as_text(input)
                    case ev.RunStarted(run, held=True) if run in asked:
                        asked[run] = asked[run][0], ""
                    case ev.MessageAdded(run, message, "input") if run in asked:
                        asked[run] = asked[run][0], message.text
                    case ev.RunCompleted(run, output) if run in asked:
                        runs.append(PastRun(address.thread, run, str(recording.agent), *asked[run], as_text(output)))
        return sorted(runs, key=lambda run: run.at)[::-1]


def _matching(candidates: Iterable[T], text: str, prose: Callable[[T], str]) -> list[T]:
    """Those that share a word with the text, by how many they share."""
    words = set(searchable(text).split())
    scored = [(len(words.intersection(searchable(prose(each)).split())), each) for each in candidates]
    return [each for score, each in sorted(scored, key=lambda pair: -pair[0]) if score]


def _contains(value: Any, pattern: Any, is_top: bool = True) -> bool:
    """As Postgres's `@>` has it."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(k in value and _contains(value[k], v, False) for k, v in pattern.items())
    if isinstance(value, list) and (is_top or isinstance(pattern, list)):
        wanted = pattern if isinstance(pattern, list) else [pattern]
        return all(any(_contains(item, each, False) for item in value) for each in wanted)
    return bool(value == pattern) and isinstance(value, bool) == isinstance(pattern, bool)
