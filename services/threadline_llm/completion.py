"""One model call: its models in turn, their attempts, its deltas, and the reply or the failure that ends it."""

import asyncio
import traceback
from typing import Literal

import structlog
from msgspec.structs import replace

from threadline.calls import Call, Delta, ModelRequest
from threadline.config import PASSTHROUGH
from threadline.config.models import MAX_MODELS, Model
from threadline.config.values import typed_params
from threadline.core.messages import NO_USAGE, Message, Text
from threadline.core.spending import Allowance
from threadline.core.steps import ModelReply
from threadline.core.values import Failure, encode
from threadline.errors import SetupError
from threadline.store import Store
from threadline_llm import allowance as limits
from threadline_llm import failures
from threadline_llm.breaker import OpenCircuitError
from threadline_llm.errors import ProviderError
from threadline_llm.gate import NoTurnError
from threadline_llm.providers import Provider, Providers
from threadline_llm.wire import history
from threadline_llm.wire.params import merged

log = structlog.get_logger()


class Deltas:
    """What readers are shown of one call, as it is written."""

    def __init__(self, store: Store, call: Call) -> None:
        self._store = store
        self._call = call
        self._subject = store.subjects.deltas(call.address)
        self._written: dict[str, int] = {}

    async def show(self, piece: tuple[Literal["text", "reasoning", "reset"], str]) -> None:
        call = self._call
        if isinstance(call.request, ModelRequest) and call.request.quiet:
            return
        kind, text = piece
        offset = self._written.get(kind, 0)
        if kind == "reset":
            self._written.clear()
        else:
            self._written[kind] = offset + len(text)
        delta = Delta(call.run, call.step, call.attempt, kind, text, offset)
        await self._store.bus.publish(self._subject, encode(delta))

    async def take_back(self) -> None:
        if self._written:
            await self.show(("reset", ""))


class Completion:
    def __init__(self, store: Store, providers: Providers, call: Call, request: ModelRequest) -> None:
        self._providers = providers
        self._call = call
        self._request = request
        self._deltas = Deltas(store, call)
        self._untried: list[Model] = []

    async def run(self) -> ModelReply | Failure:
        prompt, call = self._request.prompt, self._call
        try:
            # A misspelt fallback is reported now, rather than on the day that it is needed.
            models = [model for text in (prompt.model, *prompt.fallbacks) for model in self._providers.resolve(text)]
        except SetupError as error:
            return Failure("provider_setup", str(error))
        if len(models) > MAX_MODELS:
            return Failure("provider_setup", f"A call may name {MAX_MODELS} models at most. Use fewer fallbacks.")
        if prompt.params:
            try:
                self._request = replace(self._request, prompt=replace(prompt, params=typed_params(prompt.params)))
            except ValueError as error:
                return Failure("invalid_request", f"`params` {error}.")
        self._untried = models
        failed = []
        while self._untried:
            model = self._untried.pop(0)
            outcome = await self._ask(model)
            if not isinstance(outcome, Failure):
                return outcome
            log.warning("a model failed", thread=call.thread, run=call.run, model=model.name, reason=outcome.message)
            failed.append((model.name, outcome))
            await self._deltas.take_back()
        return failures.of_all(failed)

    def _has_fallback(self) -> bool:
        """A fallback that lacks its key is no reason to give up on a model early."""
        return any(self._providers.is_set_up(model.provider) for model in self._untried)

    async def _ask(self, model: Model) -> ModelReply | Failure:
        if model.provider == PASSTHROUGH:
            return await self._repeat()
        try:
            provider = self._providers.open(model.provider)
        except SetupError as error:
            return Failure("provider_setup", str(error))
        try:
            return await self._complete(provider, model)
        except NoTurnError:
            return failures.no_turn(model.provider, provider.patience.queue)
        except Exception as error:
            # Caught here because the executor's traceback would show a library's text unredacted.
            trace = provider.access.redact(traceback.format_exc())
            log.error("a model call failed", thread=self._call.thread, run=self._call.run, traceback=trace)
            return Failure("internal", f"The llm service raised {type(error).__name__}. Its log has the traceback.")

    async def _repeat(self) -> ModelReply:
        text = next((message.text for message in reversed(self._request.messages) if message.role == "user"), "")
        await self._deltas.show(("text", text))
        return ModelReply(Message("assistant", (Text(text),), PASSTHROUGH), "stop", NO_USAGE)

    async def _complete(self, provider: Provider, model: Model) -> ModelReply | Failure:
        call, request, prices = self._call, self._request, provider.prices
        if model.params:
            request = replace(
                request, prompt=replace(request.prompt, params=merged(model.params, request.prompt.params))
            )
        if request.allowance is None:
            reply = await self._until_settled(provider, model, provider.access.format.encode(request, model.model))
        else:
            reply = await self._within(request.allowance, provider, model, limits.one_reply(request))
        if isinstance(reply, Failure):
            return reply
        message = history.with_unique_ids(reply.message, request.messages, f"{call.run}/{call.step}")
        usage = await prices.charge(model.model, reply.usage)
        return ModelReply(message, reply.finish, usage, await prices.window_if_near(model.model, usage))

    async def _within(
        self, allowance: Allowance, provider: Provider, model: Model, request: ModelRequest
    ) -> ModelReply | Failure:
        format, input = provider.access.format, limits.most_input(request, allowance, model)
        rates = None if allowance.cost is None else await provider.prices.rates(model.model, input)
        if isinstance(left := limits.longest_reply(allowance, model, input, rates), Failure):
            return left
        cap = limits.cap(left, format.reply_limit(request.prompt, model.model))
        reply = await self._until_settled(provider, model, format.encode(request, model.model, cap))
        return reply if isinstance(reply, Failure) else limits.accounted(reply, request, input, left, cap)

    async def _until_settled(self, provider: Provider, model: Model, body: bytes) -> ModelReply | Failure:
        call, attempts = self._call, 0
        while True:
            try:
                return await provider.attempt(model.model, body, self._deltas.show, self._has_fallback)
            except OpenCircuitError as error:
                return failures.describe(provider.access, error, attempts)
            except ProviderError as error:
                attempts += 1
                if (pause := provider.patience.pause(error, attempts, self._has_fallback())) is None:
                    return failures.describe(provider.access, error, attempts)
                log.info(
                    "retrying a model call", thread=call.thread, run=call.run, code=error.code, wait=round(pause, 1)
                )
            await self._deltas.take_back()
            await asyncio.sleep(pause)
