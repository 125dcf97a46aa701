"""Prompts that depend on the run and the thread's state."""

from collections.abc import Awaitable, Callable
from typing import Any

from threadline.errors import InvalidError
from threadline.plugins.base import Plugin
from threadline.plugins.calling import call, text_from
from threadline.plugins.contexts import ModelRequest, RunContext

Writer = Callable[[RunContext[Any]], str | Awaitable[str | None] | None]


class Instruction(Plugin):
    """An agent's `instruction`, when that is a function."""

    name = "instruction"

    def __init__(self, write: Writer) -> None:
        self._write = write

    async def before_model(self, ctx: ModelRequest[Any]) -> None:
        text = await call(self._write, ctx)
        if not isinstance(text, str):
            raise InvalidError(f"It returned {type(text).__name__}. It must return a string.")
        ctx.instruction = f"{text}\n\n{ctx.instruction}" if ctx.instruction else text


class ContextProvider(Plugin):
    """One entry of an agent's `context`: a section of the system prompt, left out while it has no text."""

    def __init__(self, title: str, write: Writer) -> None:
        self.name = f"context({title})"
        self._title = title
        self._write = write

    async def before_model(self, ctx: ModelRequest[Any]) -> None:
        if text := await text_from(self._write, ctx):
            ctx.instruction = f"{ctx.instruction}\n\n## {self._title}\n{text}".lstrip()
