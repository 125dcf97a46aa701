"""Loads nats-py without aiohttp, which it needs only for WebSockets, and which is a quarter of a command's start-up.

For a moment aiohttp is hidden from every thread, so this is for the command and not for the library.
"""

import importlib
import sys
from typing import Any, cast


class _OnFirstUse:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


def import_nats() -> None:
    if "aiohttp" in sys.modules or "nats" in sys.modules:
        return
    sys.modules["aiohttp"] = cast(Any, None)  # To an import statement, it is now absent.
    try:
        transport = importlib.import_module("nats.aio.transport")
    finally:
        del sys.modules["aiohttp"]
    vars(transport).update(aiohttp=_OnFirstUse("aiohttp"), multidict=_OnFirstUse("multidict"))
