"""The points at which a test has asked for a service to die."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

from threadline.config.files import suggest
from threadline.core.events import Event, type_of
from threadline.errors import SetupError

Victim = Literal["agent", "tools"]
Moment = Literal["before", "after", "at"]
Point = str | Callable[[Event], object]

EVENT_TYPES = [kind.__struct_config__.tag for kind in get_args(Event)]


@dataclass(eq=False)
class _Trap:
    victim: Victim
    moment: Moment
    point: Point


class Crashes:
    def __init__(self, kill: Callable[[Victim], None], fail: Callable[[BaseException], None]) -> None:
        self._kill = kill
        self._fail = fail
        self._traps: list[_Trap] = []

    def set(self, victim: Victim, moment: Moment, point: Point) -> None:
        if moment == "at" and not callable(point) and point not in EVENT_TYPES:
            raise SetupError(f"There is no event {point!r} to crash at. {suggest(str(point), EVENT_TYPES)}")
        self._traps.append(_Trap(victim, moment, point))

    def at_tool(self, moment: Moment, tool: str) -> None:
        self._spring([trap for trap in self._traps if (trap.moment, trap.point) == (moment, tool)])

    def at_commit(self, events: tuple[Event, ...]) -> None:
        traps = [trap for trap in self._traps if trap.moment == "at"]
        self._spring([trap for trap in traps if any(self._fits(trap.point, event) for event in events)])

    def check_all_happened(self) -> None:
        """A test of recovery in which nothing crashed has shown nothing."""
        __tracebackhide__ = True
        for trap in self._traps:
            point = getattr(trap.point, "__name__", trap.point)
            raise AssertionError(f"The {trap.victim} service was to crash {trap.moment} {point!r}, which never came.")

    def _fits(self, point: Point, event: Event) -> bool:
        try:
            return bool(point(event)) if callable(point) else point == type_of(event)
        except Exception as error:
            self._fail(error)
            return False

    def _spring(self, traps: list[_Trap]) -> None:
        """A service dies once at a time. Its next trap is left for its successor."""
        for trap in {trap.victim: trap for trap in reversed(traps)}.values():
            self._traps.remove(trap)
            self._kill(trap.victim)
