"""Model calls from this process, with no bus: no delta, limit or registration leaves it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from threadline.bus.memory import MemoryBus
from threadline.bus.memory_server import MemoryServer
from threadline.calls import Call, ModelRequest
from threadline.config import Config
from threadline.core.steps import ModelReply
from threadline.core.values import Failure
from threadline.store import Store
from threadline_llm.completion import Completion
from threadline_llm.providers import Providers
from threadline_llm.retries import Patience


@asynccontextmanager
async def local_model(config: Config) -> AsyncIterator[Callable[[Call], Awaitable[ModelReply | Failure]]]:
    store = Store(await MemoryBus.connect(MemoryServer()))
    await store.declare()
    providers = Providers(store, config, Patience())

    async def complete(call: Call) -> ModelReply | Failure:
        assert isinstance(call.request, ModelRequest)
        return await Completion(store, providers, call, call.request).run()

    try:
        yield complete
    finally:
        await providers.close()
        await store.bus.close()
