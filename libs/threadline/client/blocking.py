"""The client for code that is not async."""

import asyncio
import functools
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any, Concatenate, ParamSpec, TypeVar

from threadline.client.client import Client
from threadline.errors import SetupError
from threadline.memory.memories import BlockingMemories
from threadline.tasks import wait_from_thread

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingClient", P], T]:
    @functools.wraps(method)
    def call(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(method(self._client, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Client, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["BlockingClient", P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(self._client, *args, **kwargs)

        async def advance() -> T | None:
            return await anext(items, None)  # Begun on the loop, the generator is also closed there.

        while (item := self._wait(advance())) is not None:
            yield item

    return iterate


class BlockingClient:
    """Has the methods of `Client`, which it runs on a thread of its own. Any number of threads may share one."""

    def __init__(self, connection: AbstractAsyncContextManager[Client]) -> None:
        self._connection = connection
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="threadline", daemon=True)
        self._thread.start()
        try:
            self._client = self._wait(connection.__aenter__())
        except BaseException:
            self._stop()
            raise

    run = _blocking(Client.run)
    erase = _blocking(Client.erase)
    get = _blocking(Client.get)
    answer = _blocking(Client.answer)
    cancel = _blocking(Client.cancel)
    pause = _blocking(Client.pause)
    resume = _blocking(Client.resume)
    signal = _blocking(Client.signal)
    state = _blocking(Client.state)
    fork = _blocking(Client.fork)
    recording = _blocking(Client.recording)
    save_checkpoint = _blocking(Client.save_checkpoint)
    checkpoints = _blocking(Client.checkpoints)
    checkpoint = _blocking(Client.checkpoint)
    delete_checkpoint = _blocking(Client.delete_checkpoint)
    call_tool = _blocking(Client.call_tool)
    complete = _blocking(Client.complete)
    list_prompts = _blocking(Client.list_prompts)
    apply_prompt = _blocking(Client.apply_prompt)
    list_resources = _blocking(Client.list_resources)
    read_resource = _blocking(Client.read_resource)
    history = _blocking(Client.history)
    set_history = _blocking(Client.set_history)
    agents = _blocking(Client.agents)
    get_agent = _blocking(Client.get_agent)
    find_pipeline = _blocking(Client.find_pipeline)
    set_agent = _blocking(Client.set_agent)
    stop_agent = _blocking(Client.stop_agent)
    start_agent = _blocking(Client.start_agent)
    delete_agent = _blocking(Client.delete_agent)
    publish = _blocking(Client.publish)
    broadcast = _blocking(Client.broadcast)
    subscriptions = _blocking(Client.subscriptions)
    subscribe = _blocking(Client.subscribe)
    unsubscribe = _blocking(Client.unsubscribe)
    run_later = _blocking(Client.run_later)
    set_schedule = _blocking(Client.set_schedule)
    get_schedule = _blocking(Client.get_schedule)
    schedules = _blocking(Client.schedules)
    pause_schedule = _blocking(Client.pause_schedule)
    resume_schedule = _blocking(Client.resume_schedule)
    delete_schedule = _blocking(Client.delete_schedule)
    create_key = _blocking(Client.create_key)
    keys = _blocking(Client.keys)
    revoke_key = _blocking(Client.revoke_key)
    tools = _blocking(Client.tools)
    models = _blocking(Client.models)
    import_archive = _blocking(Client.import_archive)
    export = _iterating(Client.export)
    export_all = _iterating(Client.export_all)
    stream = _iterating(Client.stream)
    batch = _iterating(Client.batch)
    watch = _iterating(Client.watch)
    events = _iterating(Client.events)

    def memory(
        self, *, thread: str | None = None, user: str | None = None, agent: str | None = None
    ) -> BlockingMemories:
        return BlockingMemories(self._client.memory(thread=thread, user=user, agent=agent), self._loop)

    def close(self) -> None:
        if not self._loop.is_closed():
            self._wait(self._loop.shutdown_asyncgens())
            self._wait(self._connection.__aexit__(None, None, None))
            self._stop()

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, work: Awaitable[T]) -> T:
        if self._loop.is_closed():
            if isinstance(work, Coroutine):
                work.close()
            raise SetupError("This client is closed. Use it, and what it streams, inside its `with`.")

        async def finish() -> T:
            return await work

        return wait_from_thread(finish(), self._loop)
