"""How often to go again, and after what pauses."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

from threadline.core.commands import MAX_SECONDS, check_seconds
from threadline.errors import InvalidError, SetupError
from threadline.workflows.context import WorkflowContext

DEFAULT_TIMES = 10
MAX_TIMES = 10_000


@dataclass(frozen=True)
class Pauses:
    """`a & b` goes on while both do, `a | b` while either does, and `a + b` is one and then the other."""

    delay: Callable[[int, float], float]
    """The seconds of a pause, from its number, counted from 0, and a chance from 0 up to 1."""
    count: int | None = None
    is_random: bool = False

    def __post_init__(self) -> None:
        if self.count is not None:
            check_count("A schedule's count", self.count, 0, MAX_TIMES)

    @property
    def times(self) -> int:
        return DEFAULT_TIMES if self.count is None else self.count

    async def pause(self, ctx: WorkflowContext, number: int) -> None:
        await ctx.sleep(self.delay(number, await ctx.random() if self.is_random else 0.0))

    def jittered(self, share: float = 0.5) -> "Pauses":
        """Each pause is cut by a random part of up to `share`, so runs that failed together do not return together."""
        if not isinstance(share, int | float) or not 0 <= share <= 1:
            raise SetupError("jittered takes a share from 0 to 1.")
        return Pauses(lambda number, chance: self.delay(number, chance) * (1 - share * chance), self.count, True)

    def __and__(self, other: "Pauses") -> "Pauses":
        def longer(number: int, chance: float) -> float:
            return max(self.delay(number, chance), other.delay(number, chance))

        counts = [each.count for each in (self, other) if each.count is not None]
        return Pauses(longer, min(counts, default=None), self.is_random or other.is_random)

    def __or__(self, other: "Pauses") -> "Pauses":
        def shorter(number: int, chance: float) -> float:
            return min(each.delay(number, chance) for each in (self, other) if number < each.times)

        return Pauses(shorter, max(self.times, other.times), self.is_random or other.is_random)

    def __add__(self, other: "Pauses") -> "Pauses":
        def in_turn(number: int, chance: float) -> float:
            return self.delay(number, chance) if number < self.times else other.delay(number - self.times, chance)

        return Pauses(in_turn, self.times + other.times, self.is_random or other.is_random)


def counted(times: int) -> Pauses:
    """So many times, with no pause."""
    return Pauses(lambda number, chance: 0.0, times)


def spaced(seconds: float | timedelta, *, times: int | None = None) -> Pauses:
    pause = seconds_of("A schedule's pause", seconds)
    return Pauses(lambda number, chance: pause, times)


def exponential(
    first: float | timedelta = 1,
    *,
    factor: float = 2,
    longest: float | timedelta | None = None,
    times: int | None = None,
) -> Pauses:
    """`longest` is by default 64 times the first pause."""
    start = seconds_of("A schedule's first pause", first)
    limit = min(64 * start, MAX_SECONDS) if longest is None else seconds_of("A schedule's longest pause", longest)
    if not isinstance(factor, int | float) or not factor >= 1:
        raise SetupError("A schedule's factor must be a number, 1 or more.")

    def delay(number: int, chance: float) -> float:
        try:
            return min(start * float(factor) ** number, limit)
        except OverflowError:
            return limit

    return Pauses(delay, times)


def seconds_of(what: str, time: float | timedelta) -> float:
    seconds = time.total_seconds() if isinstance(time, timedelta) else time
    try:
        check_seconds(what, seconds)
    except InvalidError as error:
        raise SetupError(str(error)) from None
    return float(seconds)


def check_count(what: str, count: int, least: int, most: int) -> None:
    if type(count) is not int or not least <= count <= most:
        raise SetupError(f"{what} must be a whole number from {least} to {most}.")


def check_schedule(what: str, schedule: Pauses) -> None:
    if not isinstance(schedule, Pauses):
        raise SetupError(f"{what} takes a schedule, such as spaced(5, times=3), not {schedule!r:.100}.")
