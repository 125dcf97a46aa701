"""One model call: its attempts, its deltas, and the reply or the failure that ends it."""

import asyncio
import traceback
from typing import Literal

import structlog
from msgspec.structs import replace

from threadline.calls import Call, Delta, ModelRequest
from threadline.core.steps import ModelReply
from threadline.core.values import Failure, encode
from threadline.store import Store
from threadline_llm.errors import Code, ProviderError
from threadline_llm.providers import Provider
from threadline_llm.retries import Patience
from threadline_llm.wire import history

log = structlog.get_logger()

MAX_QUOTE_CHARACTERS = 1000

_MENDS: dict[Code, str] = {
    "provider_auth": "Check {provider.key_source}, and that the key may use this model.",
    "provider_quota": "Add credit to the account, or use another provider.",
    "provider_rejected": "Check the model's name, the agent's params and {provider.name}.base_url.",
    "provider_unavailable": "Check that it is up and that {provider.name}.base_url is right, then run again.",
    "provider_timeout": "Check its load, or use a faster model, then run again.",
    "rate_limited": "Run again later, or raise the account's limit.",
    "context_overflow": "Start a new thread, send less, or use a model with a larger context.",
    "invalid_reply": "Run again, or use another model.",
}


class Deltas:
    """What readers are shown of one call, as it is written."""

    def __init__(self, store: Store, call: Call) -> None:
        self._store = store
        self._call = call
        self._subject = store.subjects.deltas(call.address)
        self._has_shown = False

    async def show(self, piece: tuple[Literal["text", "reasoning", "reset"], str]) -> None:
        call = self._call
        self._has_shown = True
        await self._store.bus.publish(self._subject, encode(Delta(call.run, call.step, call.attempt, *piece)))

    async def take_back(self) -> None:
        if self._has_shown:
            await self.show(("reset", ""))
            self._has_shown = False


class Completion:
    def __init__(self, store: Store, call: Call, provider: Provider, patience: Patience) -> None:
        self._call = call
        self._provider = provider
        self._patience = patience
        self._deltas = Deltas(store, call)

    async def run(self, request: ModelRequest, model: str) -> ModelReply | Failure:
        try:
            return await self._until_settled(request, model)
        except Exception as error:
            # Caught here because the executor's traceback would show a library's text unredacted.
            trace = self._provider.redact(traceback.format_exc())
            log.error("a model call failed", thread=self._call.thread, run=self._call.run, traceback=trace)
            return Failure("internal", f"The llm service raised {type(error).__name__}. Its log has the traceback.")

    async def _until_settled(self, request: ModelRequest, model: str) -> ModelReply | Failure:
        provider, call = self._provider, self._call
        body = provider.format.encode(request, model)
        attempts = 0
        while True:
            attempts += 1
            try:
                reply = await provider.endpoint.exchange(body, provider.format.reader(model), self._deltas.show)
            except ProviderError as error:
                pause, failure = self._patience.pause(error, attempts), self._describe(error, attempts)
            else:
                message = history.with_unique_ids(reply.message, request.messages, f"{call.run}/{call.step}")
                return replace(reply, message=message)
            await self._deltas.take_back()
            if pause is None:
                log.warning("a model call failed", thread=call.thread, run=call.run, reason=failure.message)
                return failure
            log.info("retrying a model call", thread=call.thread, run=call.run, code=failure.code, wait=round(pause, 1))
            await asyncio.sleep(pause)

    def _describe(self, error: ProviderError, attempts: int) -> Failure:
        provider = self._provider
        # Redacted before it is cut, since the cut could leave half a key that would no longer be recognised.
        quote = " ".join(provider.redact(error.said).split())[:MAX_QUOTE_CHARACTERS].rstrip(".")
        sentences = [f"The provider {provider.name} at {provider.address} {error.what}{': ' if quote else ''}{quote}."]
        if attempts > 1:
            sentences.append(f"That was attempt {attempts}.")
        if error.retryable and (error.retry_after or 0) > self._patience.longest_pause:
            sentences.append(f"It asks for a wait of {error.retry_after:.0f} s.")
        sentences.append(_MENDS[error.code].format(provider=provider))
        return Failure(error.code, " ".join(sentences), error.retryable)
