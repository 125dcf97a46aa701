"""Serves direct requests and the three toolboxes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

from threadline.errors import ThreadlineError, UnavailableError
from threadline.executor import Executor
from threadline.memory.faults import as_failure
from threadline.memory.options import SCOPE_KINDS
from threadline.memory.requests import ANSWER_SECONDS, MemoryReply, MemoryRequest
from threadline.replies import replying
from threadline.store import Store
from threadline.tasks import Tasks, persist
from threadline_memory.database import Database, MissingTableError
from threadline_memory.embedders import Embedder
from threadline_memory.operations import Operations
from threadline_memory.scopes import Scopes
from threadline_memory.toolboxes import Toolbox
from threadline_memory.upkeep import Upkeep
from threadline_memory.vectors import Vectors

WATCH_SECONDS = 1.0
OUTAGE_SECONDS = 5.0
"""After Postgres has been away this long, the toolboxes take no more calls."""

START_SECONDS = 20.0
"""How long the projector, which starts beside this service, may take to create the tables."""

_PING = "select from memory_scopes limit 0"


@asynccontextmanager
async def serve(
    store: Store,
    database_url: str,
    *,
    embedder: Embedder | None = None,
    min_similarity: float = 0.0,
    slots: int = 2048,
    drain: float = 30.0,
) -> AsyncIterator[list[str]]:
    """Gives the names of the toolboxes. Starts even if Postgres is down."""
    database = Database(database_url, store.subjects.namespace)
    scopes = Scopes(store, database)
    vectors = Vectors(database, embedder, min_similarity) if embedder else None
    upkeep = Upkeep(store, database, scopes, vectors)
    operations = Operations(store, database, scopes, vectors, upkeep.note)
    toolboxes = [Toolbox(kind, operations) for kind in SCOPE_KINDS]
    executor, tasks = Executor(store, slots), Tasks()
    async with AsyncExitStack() as exits:
        await database.open()
        exits.push_async_callback(database.close)
        exits.push_async_callback(executor.stop, drain)
        answer = partial(_answer, operations)
        await exits.enter_async_context(replying(store.bus, store.subjects.memory_calls, MemoryRequest, answer, drain))
        exits.push_async_callback(tasks.cancel)
        await _take_calls(store, executor, toolboxes)
        tasks.spawn(_once_tables_exist(database, upkeep.run))
        tasks.spawn(_once_tables_exist(database, partial(_rest_during_outages, store, database, executor, toolboxes)))
        # If the store is full, registering goes on behind the service.
        await asyncio.wait([tasks.spawn(_register(store, toolboxes))], timeout=WATCH_SECONDS)
        yield [toolbox.name for toolbox in toolboxes]


async def _answer(operations: Operations, request: MemoryRequest) -> MemoryReply:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            return await operations.perform(request.scope, request.operation, request.thread)
    except TimeoutError:
        slow = f"Memory took over {ANSWER_SECONDS:g} s. Postgres is slow, or the tables are being rebuilt. Try again."
        return MemoryReply(error=as_failure(UnavailableError(slow)))
    except ThreadlineError as error:
        return MemoryReply(error=as_failure(error))


async def _register(store: Store, toolboxes: Sequence[Toolbox]) -> None:
    for toolbox in toolboxes:
        await persist(partial(store.registry.register, toolbox.info))


async def _take_calls(store: Store, executor: Executor, toolboxes: Sequence[Toolbox]) -> None:
    for toolbox in toolboxes:
        await executor.serve_toolbox(toolbox.name, toolbox.perform)


async def _once_tables_exist(database: Database, work: Callable[[], Awaitable[None]]) -> None:
    """Or after `START_SECONDS`, when the work will say that they do not."""
    with suppress(TimeoutError, UnavailableError):
        async with asyncio.timeout(START_SECONDS):
            while True:
                with suppress(MissingTableError):
                    await database.rows(_PING)
                    break
                await asyncio.sleep(WATCH_SECONDS)
    await work()


async def _rest_during_outages(
    store: Store, database: Database, executor: Executor, toolboxes: Sequence[Toolbox]
) -> None:
    """With no executor, a run says what it waits for and frees its slot, so agents without memory are not starved."""
    ping = partial(database.rows, _PING)
    while True:
        with suppress(UnavailableError):
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                await persist(ping, OUTAGE_SECONDS)
        await executor.pause()
        await persist(ping)
        await _take_calls(store, executor, toolboxes)
