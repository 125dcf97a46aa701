"""How far a long job has got, on standard error: a bar on a terminal, and a line now and then in a pipe."""

import time
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from threadline_cli.terminal.output import err, notice

LINE_SECONDS = 5.0


class Meter:
    def __init__(self) -> None:
        text = [TextColumn(each, markup=False) for each in ("{task.description}", "{task.fields[note]}")]
        columns = (text[0], BarColumn(), TaskProgressColumn(), text[1], TimeRemainingColumn())
        self._bar = Progress(*columns, console=err, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("", visible=False, note="")
        self._line_at = time.monotonic() + LINE_SECONDS

    def __enter__(self) -> Self:
        if err.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if err.is_terminal:
            self._bar.stop()

    def show(self, what: str, done: int, total: int, note: str = "") -> None:
        if err.is_terminal:
            self._bar.update(self._task, description=what, completed=done, total=total, note=note, visible=True)
        elif time.monotonic() > self._line_at:
            self._line_at = time.monotonic() + LINE_SECONDS
            notice(f"{what}: {done / max(total, 1):.0%}{note and ', '}{note}")
