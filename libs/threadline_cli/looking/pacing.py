"""Playing events back as far apart as they happened."""

import asyncio
import math

from threadline.errors import SetupError
from threadline_cli.terminal.output import notice
from threadline_cli.terminal.timeline import duration

MAX_PAUSE_SECONDS = 5.0
"""A run may have waited days for a person."""


class Pace:
    def __init__(self, speed: float) -> None:
        if not 0 < speed < math.inf:
            raise SetupError("--pace takes a speed above 0, such as 2 for twice as fast.")
        self._speed = speed
        self._last: tuple[float, float] | None = None
        """The time of the latest event, and when it was due here."""

    async def reach(self, at: float) -> None:
        now = asyncio.get_running_loop().time()
        before, due = self._last or (at, now)
        gap = max(at - before, 0)  # Writers' clocks may differ.
        due += min(gap / self._speed, MAX_PAUSE_SECONDS)
        self._last = before + gap, max(due, now)
        if due > now:
            if gap / self._speed > MAX_PAUSE_SECONDS:
                notice(f"A pause of {duration(gap)} is cut short.", "dim")
            await asyncio.sleep(due - now)
