"""From a model's name to the provider that serves it. A provider's keys are read when it is first called."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial

from threadline.config import PASSTHROUGH, PROVIDERS, Config, ProviderConfig
from threadline.core.steps import ModelReply
from threadline.errors import SetupError
from threadline.store import Store
from threadline.tasks import Tasks
from threadline_llm import listing
from threadline_llm.access import Access, access_to
from threadline_llm.breaker import Breaker
from threadline_llm.endpoint import Endpoint, Show
from threadline_llm.errors import ProviderError
from threadline_llm.gate import Gate
from threadline_llm.ledger import Limits
from threadline_llm.prices import Prices, load_catalogue
from threadline_llm.retries import Patience
from threadline_llm.wire import Piece

MAX_REMEMBERED_NAMES = 1024

REGISTER_SECONDS = 1.0
"""How long a start waits to be listed. If the store is full, registering goes on behind the service."""

_NO_LIMIT = nullcontext()


class Provider:
    def __init__(self, store: Store, access: Access, prices: Prices, patience: Patience) -> None:
        self.access = access
        self.prices = prices
        self.patience = replace(patience, stall=access.section.stall_seconds or patience.stall)
        self._endpoint = Endpoint(access.url, access.headers, self.patience)
        self._breaker = Breaker(patience)
        limits = _limits(access.section, patience)
        self._gate = Gate(store, access.name, limits) if limits else None

    async def attempt(self, model: str, body: bytes, show: Show, has_fallback: Callable[[], bool]) -> ModelReply:
        """One request, if the circuit and the limits allow it. Raises `ProviderError` or `NoTurnError`."""
        if is_trial := await self._breaker.admit(model, has_fallback):
            show = partial(self._show_trial, model, show)
        try:
            async with self._gate.turn(self.patience.queue) if self._gate else _NO_LIMIT:
                reply = await self._endpoint.exchange(body, self.access.format.reader(model), show)
        except ProviderError as error:
            self._breaker.record(model, error, is_trial)
            raise
        self._breaker.close(model)
        return reply

    async def _show_trial(self, model: str, show: Show, piece: Piece) -> None:
        self._breaker.close(model)  # The reply may take minutes, and other calls need not wait for its end.
        await show(piece)

    async def close(self) -> None:
        await self._endpoint.close()
        if self._gate:
            await self._gate.close()


class Providers:
    def __init__(self, store: Store, config: Config, patience: Patience) -> None:
        self._store = store
        self._config = config
        self._patience = patience
        self._open: dict[str, Provider] = {}
        self._unusable: set[str] = set()
        """Those that were registered with a problem."""
        self._tasks = Tasks(shared=True)
        self._catalogue = self._tasks.spawn(asyncio.to_thread(load_catalogue))
        self.names = sorted({*PROVIDERS, *config.provider_names})
        self.resolve = lru_cache(MAX_REMEMBERED_NAMES)(config.resolve_model)

    async def register(self) -> None:
        entries = listing.entries(self._config, self.names)
        self._unusable = {entry.name for entry in entries if entry.problem}
        await asyncio.wait([self._tasks.spawn(listing.register(self._store, entries))], timeout=REGISTER_SECONDS)

    def open(self, name: str) -> Provider:
        """Raises `SetupError`, and tries again the next time, since a key may have been added to .env."""
        if name not in self._open:
            access = access_to(self._config, name)
            self._open[name] = Provider(self._store, access, Prices(access, self._catalogue), self._patience)
            if name in self._unusable:
                self._tasks.spawn(listing.register(self._store, listing.entries(self._config, [name])))
        return self._open[name]

    def is_set_up(self, name: str) -> bool:
        try:
            if name != PASSTHROUGH:
                self.open(name)
        except SetupError:
            return False
        return True

    async def close(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*(provider.close() for provider in self._open.values()))


def _limits(section: ProviderConfig, patience: Patience) -> Limits | None:
    if per_minute := section.requests_per_minute:
        # Only whole requests can be counted, so a fraction changes the window: 0.5 is one in two minutes.
        whole = max(1, int(per_minute))
        return Limits(section.max_concurrency, whole, patience.minute * whole / per_minute, patience.lease)
    return Limits(section.max_concurrency, None, patience.minute, patience.lease) if section.max_concurrency else None
