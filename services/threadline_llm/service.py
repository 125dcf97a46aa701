"""The llm service: takes model calls from the bus and answers them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadline.calls import Call, ModelRequest
from threadline.config import Config
from threadline.core.steps import ModelReply
from threadline.core.values import Failure
from threadline.executor import Executor
from threadline.memory.embeddings import Embed
from threadline.replies import replying
from threadline.store import Store
from threadline_llm.completion import Completion
from threadline_llm.embeddings import Embeddings
from threadline_llm.providers import Providers
from threadline_llm.retries import Patience

_PATIENCE = Patience()


@asynccontextmanager
async def serve(
    store: Store, config: Config, *, slots: int = 2048, drain: float = 30.0, patience: Patience = _PATIENCE
) -> AsyncIterator[list[str]]:
    """Gives the names of the providers. Leaving it gives the calls in hand `drain` seconds to end."""
    providers = Providers(store, config, patience)

    async def perform(call: Call) -> ModelReply | Failure:
        request = call.request
        if not isinstance(request, ModelRequest):
            return Failure("invalid_request", "The llm service takes only model calls. Send this to its toolbox.")
        return await Completion(store, providers, call, request).run()

    executor = Executor(store, slots)
    embeddings = Embeddings(providers.resolve, lambda name: providers.open(name).access)
    try:
        await executor.serve(store.subjects.model_calls, perform)
        await providers.register()
        async with replying(store.bus, store.subjects.embedding_calls, Embed, embeddings.embed, drain=0):
            yield providers.names
    finally:
        await executor.stop(drain)
        await embeddings.close()
        await providers.close()
