"""What a replay tells: the first difference, a summary of many threads, or two runs side by side."""

import shlex
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import asdict
from itertools import zip_longest
from typing import TypeVar

from rich.table import Table

from threadline.core.messages import NO_USAGE, Usage
from threadline.logs import escape
from threadline_agent.replay import Difference, Verdict
from threadline_agent.replay.live import Comparison
from threadline_cli.terminal.output import err, notice, one_line, out, print_json, quantity

T = TypeVar("T")

MAX_GROUPS = 20
MAX_NAMED = 3
MAX_CELL = 600
PROGRESS_SECONDS = 0.1
PROGRESS_SECONDS_IN_A_LOG = 5
_STYLES = {"-": "red", "+": "green", "?": "yellow", "@": "dim", " ": "dim"}


async def counted(items: AsyncIterator[T], most: int) -> AsyncIterator[T]:
    """Shows progress with no thread of its own, which would write over a debugger's prompt."""
    shown, pause = time.monotonic(), PROGRESS_SECONDS if err.is_terminal else PROGRESS_SECONDS_IN_A_LOG
    done = 0
    async for item in items:
        yield item
        done += 1
        if time.monotonic() - shown > pause and done < most:
            shown, end = time.monotonic(), "\r" if err.is_terminal else "\n"
            print(f"{done:,} of {most:,}", end=end, file=err.file, flush=True)


def _show(difference: Difference) -> None:
    head, *lines = difference.text().split("\n")
    out.print(head, style="bold", soft_wrap=True)
    for line in lines:
        out.print(line, style=_STYLES.get(line[:1]), soft_wrap=True)


class VerdictReport:
    """Keeps one example of each kind of difference."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._total = Verdict()
        self._trees = 0
        self._counts = Counter[str]()
        self._examples: dict[str, tuple[Difference, list[str]]] = {}

    def add(self, thread: str, verdict: Verdict) -> None:
        total, difference = self._total, verdict.difference
        self._trees += 1
        total.threads, total.steps = total.threads + verdict.threads, total.steps + verdict.steps
        total.absent, total.recorded_hooks = (
            total.absent | verdict.absent,
            total.recorded_hooks + verdict.recorded_hooks,
        )
        if self._as_json:
            print_json({"thread": thread, "steps": verdict.steps, "difference": difference and asdict(difference)})
        if difference is not None:
            self._counts[difference.headline] += 1
            _, threads = self._examples.setdefault(difference.headline, (difference, []))
            threads += [thread][: MAX_NAMED - len(threads)]

    def close(self) -> bool:
        if not self._as_json:
            self._print()
        if self._total.absent:
            notice(f"Not replayed, since they are not in this app: {', '.join(sorted(self._total.absent))}.", "yellow")
        if self._total.recorded_hooks:
            notice(f"The record answered for plugins {quantity(self._total.recorded_hooks, 'time')}.", "dim")
        return not self._counts

    def _print(self) -> None:
        total, differing = self._total, self._counts.total()
        if not differing:
            extent = f"{quantity(total.steps, 'step')} in {quantity(total.threads, 'thread')}"
            out.print(f"Today's code does the same as the record: {extent}.", style="green")
        elif self._trees == 1:
            _show(next(iter(self._examples.values()))[0])
        else:
            for headline, count in self._counts.most_common(MAX_GROUPS):
                example, threads = self._examples[headline]
                named = ", ".join(escape(shlex.quote(each)) for each in threads) + ", ..." * (count > MAX_NAMED)
                out.print(f"{quantity(count, 'thread')}: {named}", style="yellow", soft_wrap=True)
                _show(example)
                out.print()
            kinds = quantity(len(self._counts), "way")
            out.print(f"{differing:,} of {self._trees:,} threads differ, in {kinds}.", style="bold")


class ComparisonReport:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._runs = self._unlike = 0
        self._recorded = self._live = NO_USAGE

    def add(self, thread: str, comparisons: list[Comparison]) -> None:
        if self._as_json:
            print_json({"thread": thread, "runs": [{**asdict(each), "alike": each.is_alike} for each in comparisons]})
        for each in comparisons:
            self._runs, self._unlike = self._runs + 1, self._unlike + (not each.is_alike)
            self._recorded, self._live = self._recorded + each.recorded.usage, self._live + each.live.usage
            if not self._as_json:
                _side_by_side(thread, each)

    def close(self) -> bool:
        if not self._as_json:
            verdict = f"{self._unlike:,} of {quantity(self._runs, 'run')} made other calls or ended otherwise."
            out.print(
                verdict if self._unlike else "Every run made the same calls and ended the same way.", style="bold"
            )
            out.print(f"Recorded: {_spent(self._recorded)}. Live: {_spent(self._live)}.")
        return not self._unlike


def _side_by_side(thread: str, each: Comparison) -> None:
    then, now = each.recorded, each.live
    out.print(f"{escape(thread)} {escape(each.run)}: {one_line(each.input, 100)}", style="bold")
    table = Table("", "recorded", "live", box=None, padding=(0, 2, 0, 0), header_style="dim")
    for column in table.columns:
        column.overflow = "fold"
    rows: list[tuple[str, object, object]] = [("call", *pair) for pair in zip_longest(then.calls, now.calls)]
    rows += [("status", then.status, now.status), ("output", then.output, now.output)]
    for label, *pair in rows:
        cells = ("-" if cell is None else one_line(cell, MAX_CELL) for cell in pair)
        table.add_row(label, *cells, style=None if pair[0] == pair[1] else "yellow")
    table.add_row("spent", _spent(then.usage), _spent(now.usage))
    out.print(table)
    if each.unanswered:
        call = one_line(each.unanswered, MAX_CELL)
        out.print(f"Stopped at {call}: the record has no answer to it, and it was not executed.", style="red")
    out.print()


def _spent(usage: Usage) -> str:
    tokens = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
    return tokens if usage.cost is None else f"{tokens}, ${usage.cost:.4f}"
