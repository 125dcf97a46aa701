"""How stop conditions combine, and the hook that applies them. The built-in ones are in `threadline.stop`."""

import math
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, NoReturn

from threadline.errors import InvalidError, SetupError
from threadline.plugins.base import Plugin
from threadline.plugins.calling import call, name_of
from threadline.plugins.contexts import TurnEnd
from threadline.plugins.decisions import Stop

Judge = Callable[[TurnEnd[Any]], bool | str | Awaitable[bool | str]]


class Met(NamedTuple):
    reason: str
    is_limit: bool


class Condition:
    """Extend it with `holds`, and combine it with `|`, `&` and `~`."""

    reason = "stopped"
    """The run's `stop_reason`."""
    is_limit = False
    """A limit has nothing to say of a run whose model has just answered."""
    true_after = math.inf
    false_after = math.inf
    """Seconds into a run from which it is sure to hold, and sure not to."""

    def holds(self, ctx: TurnEnd[Any]) -> bool | str | Awaitable[bool | str]:
        """A string is True, with that reason."""
        raise InvalidError(f"{type(self).__name__} needs a method `holds`.")

    async def met(self, ctx: TurnEnd[Any]) -> Met | None:
        answer = await call(self.holds, ctx)
        if not isinstance(answer, bool | str):
            raise InvalidError(f"{self} returned {type(answer).__name__}. It must return True, False or a reason.")
        return Met(self.reason if answer is True else answer, self.is_limit) if answer else None

    def __or__(self, other: "Condition | Judge") -> "Condition":
        return AnyOf(self, other)

    def __ror__(self, other: Judge) -> "Condition":
        return AnyOf(other, self)

    def __and__(self, other: "Condition | Judge") -> "Condition":
        return AllOf(self, other)

    def __rand__(self, other: Judge) -> "Condition":
        return AllOf(other, self)

    def __invert__(self) -> "Condition":
        return Not(self)

    def __bool__(self) -> NoReturn:
        raise SetupError("Combine stop conditions with |, & and ~. `or`, `and` and `not` would drop one.")

    def __str__(self) -> str:
        return self.reason


class Until(Condition):
    """The user's own function. The reason is by default its name."""

    def __init__(self, judge: Judge, reason: str | None = None) -> None:
        if not callable(judge) or isinstance(judge, type):
            raise SetupError("A stop condition is one such as MaxRounds(5), or a function of the context.")
        self.holds = judge  # type: ignore[method-assign,assignment]
        self.reason = reason or name_of(judge).replace("<lambda>", Condition.reason)


class _Group(Condition):
    sign: str

    def __init__(self, *parts: Condition | Judge) -> None:
        if not parts:
            raise SetupError("A group of stop conditions needs at least one.")
        flat = (each.parts if isinstance(each, type(self)) else [as_condition(each)] for each in parts)
        self.parts: list[Condition] = [part for each in flat for part in each]
        self.is_limit = all(each.is_limit for each in self.parts)

    def __str__(self) -> str:
        return f" {self.sign} ".join(f"({each})" if isinstance(each, _Group) else str(each) for each in self.parts)


class AnyOf(_Group):
    """The reason is that of the first which holds."""

    sign = "|"

    def __init__(self, *parts: Condition | Judge) -> None:
        super().__init__(*parts)
        self.true_after = min(each.true_after for each in self.parts)
        self.false_after = max(each.false_after for each in self.parts)

    async def met(self, ctx: TurnEnd[Any]) -> Met | None:
        quiet = None
        for part in self.parts:
            met = await part.met(ctx)
            if met and not (met.is_limit and ctx.is_final):
                return met
            quiet = quiet or met
        return quiet


class AllOf(_Group):
    """The reason is theirs, joined by `+`."""

    sign = "&"

    def __init__(self, *parts: Condition | Judge) -> None:
        super().__init__(*parts)
        self.true_after = max(each.true_after for each in self.parts)
        self.false_after = min(each.false_after for each in self.parts)

    async def met(self, ctx: TurnEnd[Any]) -> Met | None:
        found = []
        for part in self.parts:
            if (met := await part.met(ctx)) is None:
                return None
            found.append(met)
        return Met("+".join(each.reason for each in found), all(each.is_limit for each in found))


class Not(Condition):
    """That something has not happened is no news about an answer, so this counts as a limit."""

    is_limit = True

    def __init__(self, part: Condition) -> None:
        self._part = part
        self.reason = f"not({part})"
        self.true_after, self.false_after = part.false_after, part.true_after

    async def holds(self, ctx: TurnEnd[Any]) -> bool:
        return await self._part.met(ctx) is None

    def __invert__(self) -> Condition:
        return self._part


def as_condition(given: Condition | Judge) -> Condition:
    return given if isinstance(given, Condition) else Until(given)


class Stopping(Plugin):
    """An agent's `stop`."""

    def __init__(self, condition: Condition) -> None:
        self.name = f"stop({condition})"
        self._condition = condition

    async def turn_end(self, ctx: TurnEnd[Any]) -> Stop | None:
        met = await self._condition.met(ctx)
        return None if met is None or (met.is_limit and ctx.is_final) else Stop(met.reason)
