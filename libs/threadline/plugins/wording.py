"""Errors in words for the end user."""

from collections.abc import Awaitable, Callable
from typing import Any

from threadline.core.values import Failure
from threadline.plugins.base import Plugin
from threadline.plugins.calling import text_from
from threadline.plugins.contexts import RunEnd

Worder = Callable[[Failure, RunEnd[Any]], str | Awaitable[str | None] | None]


class OnError(Plugin):
    """An agent's `on_error`. The error keeps its code, and the log keeps its first message too."""

    name = "on_error"

    def __init__(self, word: Worder) -> None:
        self._word = word

    async def run_end(self, ctx: RunEnd[Any]) -> None:
        if ctx.error is not None:
            ctx.message = await text_from(self._word, ctx.error, ctx) or ctx.message
