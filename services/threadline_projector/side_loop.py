"""An event loop on a thread of its own, so that users' code which blocks holds up nothing else."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Self, TypeVar

T = TypeVar("T")


class SideLoop:
    def __init__(self, name: str) -> None:
        self._name = name

    async def __aenter__(self) -> Self:
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._stop = asyncio.Event()

        async def live() -> None:
            started.set_result(asyncio.get_running_loop())
            await self._stop.wait()

        # As a daemon, since code that never returns must not keep the process from ending.
        threading.Thread(target=lambda: asyncio.run(live()), name=self._name, daemon=True).start()
        self._loop = started.result()
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(RuntimeError):  # It has closed already.
            self._loop.call_soon_threadsafe(self._stop.set)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._loop))
