"""The llm service: takes model calls from the bus and answers them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from threadline.calls import Call, ModelRequest
from threadline.config import PASSTHROUGH, Config
from threadline.core.messages import NO_USAGE, Message, Text
from threadline.core.steps import ModelReply
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.executor import Executor
from threadline.store import Store
from threadline_llm.completion import Completion, Deltas
from threadline_llm.providers import Providers
from threadline_llm.retries import Patience

_PATIENCE = Patience()


@asynccontextmanager
async def serve(
    store: Store, config: Config, *, slots: int = 2048, drain: float = 30.0, patience: Patience = _PATIENCE
) -> AsyncIterator[list[str]]:
    """Gives the names of the providers. Leaving it gives the calls in hand `drain` seconds to end."""
    providers = Providers(config, patience)

    async def perform(call: Call) -> ModelReply | Failure:
        request = call.request
        if not isinstance(request, ModelRequest):
            return Failure("invalid_request", "The llm service takes only model calls. Send this to its toolbox.")
        if request.prompt.model == PASSTHROUGH:
            return await _repeat(request, Deltas(store, call))
        try:
            provider, model = providers.find(request.prompt.model)
        except SetupError as error:
            return Failure("provider_setup", str(error))
        return await Completion(store, call, provider, patience).run(request, model)

    executor = Executor(store, slots)
    try:
        await executor.serve(store.subjects.model_calls, perform)
        yield providers.names
    finally:
        await executor.stop(drain)
        await providers.close()


async def _repeat(request: ModelRequest, deltas: Deltas) -> ModelReply:
    text = next((message.text for message in reversed(request.messages) if message.role == "user"), "")
    await deltas.show(("text", text))
    return ModelReply(Message("assistant", (Text(text),), PASSTHROUGH), "stop", NO_USAGE)
