"""What users' code needs open while its service runs, such as a pool of connections."""

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import structlog

from threadline.errors import SetupError

log = structlog.get_logger()

OPEN_SECONDS = 60.0
CLOSE_SECONDS = 5.0

Opener = Callable[[], AbstractAsyncContextManager[Any]]
Openers = Mapping[str, Opener]


def check_openers(whose: str, openers: object) -> None:
    if not isinstance(openers, Mapping) or not all(isinstance(k, str) and callable(v) for k, v in openers.items()):
        raise SetupError(
            f"{whose}: resources must name functions that each give an async context manager, "
            'as in resources={"db": open_pool}.'
        )


class Opened(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise KeyError(
            f"There is no resource {name!r} here. A tool has its own and its toolbox's, "
            "and a hook has its plugin's and its agent's."
        )


class Resources:
    """Those of one service. Each function is entered once, however many declare it."""

    def __init__(self) -> None:
        self._entered: dict[Opener, tuple[str, AbstractAsyncContextManager[Any], Any]] = {}

    async def open(self, whose: str, openers: Openers) -> None:
        from threadline.config.redaction import redact, secrets_in  # The config imports agents, which import this.

        for name, opener in openers.items():
            if opener in self._entered:
                continue
            what = f"The resource {name!r} of {whose}"
            try:
                async with asyncio.timeout(OPEN_SECONDS) as limit:
                    manager = opener()
                    if not isinstance(manager, AbstractAsyncContextManager):
                        raise TypeError("it gave no async context manager. Put @asynccontextmanager on it")
                    self._entered[opener] = (what, manager, await manager.__aenter__())
            except (Exception, SystemExit) as error:
                said = redact(f"{type(error).__name__}: {error}", secrets_in(os.environ))[:500].rstrip(".")
                why = f"It took over {OPEN_SECONDS:g} s" if limit.expired() else said
                raise SetupError(f"{what} did not open. {why}. Mend that, and start the service again.") from None

    def of(self, openers: Openers) -> Opened:
        return Opened({name: self._entered[opener][2] for name, opener in openers.items()})

    async def close(self) -> None:
        """In reverse order. One that fails does not keep the others open."""
        while self._entered:
            _, (what, manager, _) = self._entered.popitem()
            try:
                async with asyncio.timeout(CLOSE_SECONDS):
                    await manager.__aexit__(None, None, None)
            except Exception as error:
                log.error("a resource did not close", resource=what, error=type(error).__name__)
