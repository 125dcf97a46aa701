"""Embeddings for the memory service, which holds no key, from any provider that has OpenAI's /embeddings."""

import asyncio
from collections.abc import Callable

import httpx
import msgspec

from threadline.config import PASSTHROUGH
from threadline.config.models import Model
from threadline.core.values import Failure, encode
from threadline.errors import SetupError
from threadline.memory.embeddings import EMBED_SECONDS, MAX_TEXTS, Embed, Embedded
from threadline_llm import failures
from threadline_llm.access import Access
from threadline_llm.endpoint import Endpoint
from threadline_llm.errors import ProviderError
from threadline_llm.retries import Patience
from threadline_llm.wire.openai import OpenAIFormat

_PATIENCE = Patience(stall=EMBED_SECONDS)


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Item]


_replies = msgspec.json.Decoder(_Reply)


class Embeddings:
    def __init__(self, resolve: Callable[[str], list[Model]], access_to: Callable[[str], Access]) -> None:
        self._resolve = resolve
        self._access_to = access_to
        self._endpoints: dict[str, Endpoint] = {}

    async def embed(self, request: Embed) -> Embedded:
        if not 1 <= len(request.texts) <= MAX_TEXTS:
            return Embedded(error=Failure("invalid", f"One request embeds from 1 to {MAX_TEXTS} texts."))
        try:
            model = self._only_model(request.model)
            access = self._access_to(model.provider)
            if model.provider not in self._endpoints:
                self._endpoints[model.provider] = Endpoint(_url(access), access.headers, _PATIENCE)
        except SetupError as error:
            return Embedded(error=Failure("provider_setup", str(error)))
        body = encode({**model.params, "model": model.model, "input": request.texts})
        try:
            vectors = _vectors(await self._endpoints[model.provider].post(body), len(request.texts))
        except ProviderError as error:
            return Embedded(error=failures.describe(access, error, attempts=1))
        return Embedded(model.name, vectors)

    async def close(self) -> None:
        await asyncio.gather(*(endpoint.close() for endpoint in self._endpoints.values()))

    def _only_model(self, text: str) -> Model:
        model, *fallbacks = self._resolve(text)
        if fallbacks or model.provider == PASSTHROUGH:
            raise SetupError(f"{text!r} is not one embedding model. Name one, such as openai.text-embedding-3-small.")
        return model


def _url(access: Access) -> httpx.URL:
    if not isinstance(access.format, OpenAIFormat):
        raise SetupError(f"The provider {access.name} has no embeddings. Name another in memory.embedding_model.")
    return access.url.copy_with(path=access.url.path.removesuffix(access.format.path) + "/embeddings")


def _vectors(body: bytes, count: int) -> list[list[float]]:
    try:
        items = _replies.decode(body).data
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ProviderError("invalid_reply", "did not send embeddings", str(error), retryable=False) from None
    if len(items) != count:
        raise ProviderError("invalid_reply", f"sent {len(items)} embeddings for {count} texts", retryable=False)
    return [item.embedding for item in sorted(items, key=lambda item: item.index)]
