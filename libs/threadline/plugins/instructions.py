"""Prompts that depend on the run and the thread's state."""

from collections.abc import Awaitable, Callable
from typing import Any

from threadline.plugins.base import Plugin
from threadline.plugins.calling import call
from threadline.plugins.contexts import ModelRequest, RunContext

Writer = Callable[[RunContext[Any]], str | Awaitable[str]]


class Instruction(Plugin):
    """An agent's `instruction`, when that is a function."""

    name = "instruction"

    def __init__(self, write: Writer) -> None:
        self._write = write

    async def before_model(self, ctx: ModelRequest[Any]) -> None:
        text = await call(self._write, ctx)
        if not isinstance(text, str):
            raise TypeError(f"it gave {type(text).__name__}, not str")
        ctx.instruction = f"{text}\n\n{ctx.instruction}" if ctx.instruction else text
