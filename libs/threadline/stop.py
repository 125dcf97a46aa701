"""Conditions for `Agent(stop=...)`. Each is judged at the end of a turn, and its `reason` is the `stop_reason`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from threadline.core.commands import check_seconds
from threadline.core.messages import ToolCall
from threadline.errors import InvalidError, SetupError
from threadline.plugins.contexts import TurnEnd
from threadline.plugins.matching import Pattern, ToolNames
from threadline.plugins.stopping import AllOf, AnyOf, Condition, Until

__all__ = [
    "AllOf",
    "AnyOf",
    "Condition",
    "ConsecutiveErrors",
    "Looping",
    "MaxRounds",
    "MaxTokens",
    "TextMatches",
    "Timeout",
    "ToolCalled",
    "Until",
]

LONGEST_CYCLE = 4
"""In rounds."""


class _Count(Condition):
    is_limit = True
    least = 1

    def __init__(self, count: int) -> None:
        if type(count) is not int or count < self.least:
            raise SetupError(f"{type(self).__name__} takes a whole number, {self.least} or more.")
        self.count = count


class MaxRounds(_Count):
    """The model has been called this often."""

    reason = "max_rounds"

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        return ctx.turn >= self.count


class MaxTokens(_Count):
    """The run has used this many, in and out. A `Budget` is the limit that is never passed."""

    reason = "max_tokens"

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        return ctx.usage.input_tokens + ctx.usage.output_tokens >= self.count


class ConsecutiveErrors(_Count):
    """This many tool calls in a row have failed or been refused."""

    reason = "consecutive_errors"

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        last = [result.is_error for round in ctx.rounds for _, result in round][-self.count :]
        return len(last) == self.count and all(last)


class Looping(_Count):
    """The same round, or cycle of rounds, has come this often in a row: the same calls with the same results."""

    reason = "looping"
    least = 2

    def __init__(self, count: int = 3) -> None:
        super().__init__(count)

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        recent = ctx.rounds[-self.count * LONGEST_CYCLE :]
        rounds = [[(call.name, _arguments(call), result.parts) for call, result in each] for each in recent]
        return any(
            rounds[-self.count * length :] == rounds[-length:] * self.count
            for length in range(1, len(rounds) // self.count + 1)
        )


class Timeout(Condition):
    """The run has taken this many seconds, waiting included. It cuts a step short."""

    reason = "timeout"
    is_limit = True

    def __init__(self, seconds: float) -> None:
        try:
            check_seconds("A timeout", seconds)
        except InvalidError as error:
            raise SetupError(str(error)) from None
        self.true_after = seconds

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        return ctx.elapsed >= self.true_after


class ToolCalled(Condition):
    """One of these tools has succeeded in this run. `*` matches any text."""

    reason = "tool_called"

    def __init__(self, tools: str | Sequence[str]) -> None:
        self._tools = ToolNames("ToolCalled", tools)

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        return any(result.name in self._tools and not result.is_error for round in ctx.rounds for _, result in round)


class TextMatches(Condition):
    """The model's latest reply holds this regular expression."""

    reason = "text_matches"

    def __init__(self, pattern: str) -> None:
        self._pattern = Pattern(pattern)

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        return self._pattern.is_in(next((m.text for m in reversed(ctx.messages) if m.role == "assistant"), ""))


def _arguments(call: ToolCall) -> object:
    try:
        return msgspec.json.decode(call.arguments)
    except (msgspec.DecodeError, RecursionError):
        return call.arguments
