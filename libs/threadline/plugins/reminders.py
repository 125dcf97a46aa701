"""Say something to the model again, at the moment when it matters."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from threadline.errors import SetupError
from threadline.plugins.base import Plugin
from threadline.plugins.calling import holds, text_from
from threadline.plugins.contexts import RunContext
from threadline.plugins.instructions import Writer
from threadline.plugins.matching import ToolNames
from threadline.plugins.offers import Predicate


class Reminder(Plugin):
    """Adds `text` before a model call: after `every` so many turns, `after` a tool succeeded, or `when` that holds."""

    def __init__(
        self,
        text: str | Writer,
        *,
        every: int | None = None,
        after: str | Sequence[str] | None = None,
        when: Predicate | None = None,
    ) -> None:
        if not (callable(text) or (isinstance(text, str) and text.strip())):
            raise SetupError("A reminder needs text, or a function that returns it.")
        if every is None and after is None and when is None:
            raise SetupError("A reminder needs `every`, `after` or `when`.")
        if every is not None and (type(every) is not int or every < 1):
            raise SetupError("A reminder's `every` is a whole number of turns, 1 or more.")
        if when is not None and not callable(when):
            raise SetupError("A reminder's `when` is a function, so it can be given only in code.")
        self._text = text
        self._every = every
        self._after = None if after is None else ToolNames("A reminder's `after`", after)
        self._when = when

    async def turn_start(self, ctx: RunContext[Any]) -> None:
        if self._is_due(ctx) or (self._when is not None and await holds(self._when, ctx)):
            text = self._text if isinstance(self._text, str) else await text_from(self._text, ctx)
            if text and not _is_unanswered(text, ctx):
                ctx.remind(text)

    def _is_due(self, ctx: RunContext[Any]) -> bool:
        if self._every and ctx.turn > 1 and (ctx.turn - 1) % self._every == 0:
            return True
        if self._after is None or not ctx.rounds or not _last_reply_called(ctx):
            return False
        return any(result.name in self._after and not result.is_error for _, result in ctx.rounds[-1])


def _last_reply_called(ctx: RunContext[Any]) -> bool:
    return next(each.role for each in reversed(ctx.messages) if each.role != "user") == "tool"


def _is_unanswered(text: str, ctx: RunContext[Any]) -> bool:
    """A turn starts again if its call is refused, and the model has yet to see what it was reminded of then."""
    return any(text in each.text for each in takewhile(lambda each: each.role == "user", reversed(ctx.messages[1:])))
