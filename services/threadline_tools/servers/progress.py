"""A call's progress, passed on at a rate that no server can raise."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from threadline.calls import Call, Delta
from threadline.config.redaction import redact
from threadline.core.values import encode
from threadline.errors import UnavailableError
from threadline.store import Store

PAUSE_SECONDS = 0.1
MAX_CHARACTERS = 500

Show = Callable[[str], Awaitable[None]]


async def publish(store: Store, call: Call, text: str) -> None:
    delta = Delta(call.run, call.step, call.attempt, "progress", text)
    with suppress(UnavailableError):  # Any delta may be lost.
        await store.bus.publish(store.subjects.deltas(call.address), encode(delta))


class Progress:
    """Of the reports that come during a pause, the last is shown when it ends."""

    def __init__(self, show: Show, secrets: set[str]) -> None:
        self._show = show
        self._secrets = secrets
        self._latest: str | None = None
        self._showing: asyncio.Task[None] | None = None
        self._is_over = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        if self._showing is not None:
            self._showing.cancel()

    async def __call__(self, progress: float, total: float | None, message: str | None) -> None:
        amount = f"{progress:.12g}" if total is None else f"{progress:.12g}/{total:.12g}"
        self._latest = f"{amount} {message}" if message else amount
        if not self._is_over and (self._showing is None or self._showing.done()):
            self._showing = asyncio.create_task(self._keep_up())

    async def _keep_up(self) -> None:
        while (text := self._latest) is not None:
            self._latest = None
            await self._show(redact(text, self._secrets)[:MAX_CHARACTERS])
            await asyncio.sleep(PAUSE_SECONDS)
