"""A model's prices and context window. Prices come from the config, else from the catalogue of genai-prices.

The catalogue finds the model and the prices in force. The sum is done here, because the library's own takes half as
long as all the rest of a model call. Its updater is never started, so it makes no request.
"""

import asyncio
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from threadline.config.sections import Price
from threadline.core.messages import Usage
from threadline_llm.access import Access

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, ModelPrice

MAX_REMEMBERED_MODELS = 1024
SMALLEST_WINDOW = 4096
"""No smaller one is worth the wait for the catalogue to load."""

_VENDORS = {
    "responses": "openai",
    **{name: name for name in ("openai", "anthropic", "azure", "google", "openrouter", "groq", "deepseek", "mistral")},
}
"""Whose prices a provider has when its address, such as a proxy's, does not tell."""


class Rates(NamedTuple):
    """In dollars per million tokens, except that the last is per thousand requests."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    requests: float | None = None

    def cost(self, usage: Usage) -> float:
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        millionths = (
            max(0, usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        )
        return round(millionths / 1e6 + (self.requests or 0) / 1e3, 12)


def load_catalogue() -> "DataSnapshot":
    """Takes most of a second, so it belongs in a thread."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


class Prices:
    def __init__(self, provider: Access, catalogue: "asyncio.Future[DataSnapshot]") -> None:
        self._own = {model: _as_rates(price) for model, price in provider.section.prices.items()}
        self._vendor = _VENDORS.get(provider.name)
        self._url = str(provider.url.copy_with(query=None)) if provider.url.scheme == "https" else None
        self._catalogue = catalogue
        self._found: dict[str, ModelInfo | None] = {}

    async def charge(self, model: str, usage: Usage) -> Usage:
        """`usage` with its cost, unless that is unknown."""
        rates = await self.rates(model, usage.input_tokens) if usage.cost is None else self._own.get(model)
        # Every request has some input, so a count of none means that the provider did not say.
        if rates is None or (not usage.input_tokens and any(rates)):
            return usage
        return replace(usage, cost=rates.cost(usage))

    async def rates(self, model: str, input_tokens: int) -> Rates | None:
        if model in self._own:
            return self._own[model]
        listed = await self._listed(model)
        return None if listed is None else rates_of(listed, input_tokens, datetime.now(UTC))

    async def window_if_near(self, model: str, usage: Usage) -> int | None:
        """The model's context window, if this call took over half of it. Until then, nobody need measure requests."""
        twice = 2 * (usage.input_tokens + usage.output_tokens)
        listed = await self._listed(model) if twice > SMALLEST_WINDOW else None
        return listed.context_window if listed and listed.context_window and twice > listed.context_window else None

    async def _listed(self, model: str) -> "ModelInfo | None":
        if model not in self._found and (self._vendor or self._url):
            await self._look_up(model)
        return self._found.get(model)

    async def _look_up(self, model: str) -> None:
        catalogue = await asyncio.shield(self._catalogue)
        if len(self._found) >= MAX_REMEMBERED_MODELS:
            self._found.clear()
        self._found[model] = None
        for vendor, url in ((None, self._url), (self._vendor, None)):
            try:
                provider = catalogue.find_provider(None, vendor, url)
            except LookupError:
                continue
            self._found[model] = provider.find_model(model, all_providers=catalogue.providers)
            return


def rates_of(model: "ModelInfo", input_tokens: int, when: datetime) -> Rates | None:
    """Prices may depend on the date, the hour and the length of the prompt."""
    if model.id.endswith(":free"):
        return Rates(0, 0)
    prices = model.get_prices(when)
    input, output, *others = (
        _in_force(prices, key, input_tokens)
        for key in ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "requests_kcount")
    )
    return None if input is None or output is None else Rates(input, output, *others)


def _in_force(prices: "ModelPrice", key: str, input_tokens: int) -> float | None:
    price = vars(prices).get(key)
    if price is None:
        return None
    if not hasattr(price, "tiers"):
        return float(price)
    return float(next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base))


def _as_rates(price: Price) -> Rates:
    return Rates(price.input, price.output, price.cache_read, price.cache_write)
