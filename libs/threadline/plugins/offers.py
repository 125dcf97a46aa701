"""Tool lists that depend on the run and the thread's state."""

from collections.abc import Awaitable, Callable
from typing import Any

from threadline.plugins.base import Plugin
from threadline.plugins.calling import holds
from threadline.plugins.contexts import ModelRequest, RunContext

Predicate = Callable[[RunContext[Any]], bool | Awaitable[bool]]
Chooser = Callable[[str, RunContext[Any]], bool | Awaitable[bool]]


class When(Plugin):
    """A tool's `when`. `tool` is the name that the model sees."""

    def __init__(self, tool: str, predicate: Predicate) -> None:
        self.name = f"when({tool})"
        self._tool = tool
        self._predicate = predicate

    async def before_model(self, ctx: ModelRequest[Any]) -> None:
        others = [each for each in ctx.tools if each.name != self._tool]
        if len(others) < len(ctx.tools) and not await holds(self._predicate, ctx):
            ctx.tools = others


class OfferTool(Plugin):
    """An agent's `offer_tool`."""

    name = "offer_tool"

    def __init__(self, choose: Chooser) -> None:
        self._choose = choose

    async def before_model(self, ctx: ModelRequest[Any]) -> None:
        ctx.tools = [each for each in ctx.tools if await holds(self._choose, each.name, ctx)]
