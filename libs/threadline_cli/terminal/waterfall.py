"""A tree of spans for a person: a row for each, with its time, tokens and cost, and a bar for when it ran."""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from rich.text import Text

from threadline.core.events import Forked
from threadline.core.messages import Usage
from threadline.logs import escape
from threadline.past.recording import Recording
from threadline.past.spans import MAX_TEXT_CHARACTERS, Span, total, walk
from threadline_cli.terminal.output import notice, one_line, out
from threadline_cli.terminal.timeline import duration, spent
from threadline_cli.terminal.transcript import print_title

PIPE_WIDTH = 140
MIN_LABEL = 24
MAX_BAR = 32

_MARKS = {
    "completed": ("✓", "green"),
    "supplied": ("✓", "yellow"),
    "failed": ("✗", "red"),
    "skipped": ("✗", "red"),
    "cancelled": ("✗", "yellow"),
    "lost": ("?", "yellow"),
    "waiting": ("?", "yellow"),
    "running": ("•", "cyan"),
    "queued": ("•", "dim"),
}
_COLOURS = {
    **dict.fromkeys(("model", "summary", "generate"), "cyan"),
    **dict.fromkeys(("tool", "function", "reconcile", "fetch"), "magenta"),
    **dict.fromkeys(("run", "agent", "handoff"), "blue"),
    **dict.fromkeys(("ask", "signal", "sleep"), "yellow"),
}
_HEADINGS = ("time", "in", "out", "cost")


class _Row(NamedTuple):
    label: Text
    span: Span | None = None
    """None for a line of text under a span, which has the whole width."""


def print_waterfall(recording: Recording, runs: list[Span], *, is_tree: bool) -> None:
    """Each of `runs` has a time scale of its own."""
    print_title(recording.address.thread, _about(recording))
    if not runs:
        notice("There is no run to show.")
        return
    drawn = [list(_rows(run)) for run in runs]
    every = [row for rows in drawn for row in rows]
    cells = [_HEADINGS, *(_figures(row.span) for row in every if row.span)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    width = out.width if out.is_terminal else PIPE_WIDTH
    room = width - len("event  ") - sum(widths) - 2 * len(widths)
    bar = min(room // 4, MAX_BAR) if room > 2 * MIN_LABEL else 0
    label = min(max(row.label.cell_len for row in every if row.span), max(room - (bar and bar + 2), MIN_LABEL))

    def line(event: object, text: Text, figures: tuple[str, ...]) -> Text:
        text.truncate(label, overflow="ellipsis", pad=True)
        return Text.assemble(
            (f"{event:>5}  ", "dim"), text, *(f"  {a:>{b}}" for a, b in zip(figures, widths, strict=True))
        )

    out.print()
    _print(Text.assemble(line("event", Text(), _HEADINGS), style="dim"), width)
    for run, rows in zip(runs, drawn, strict=True):
        end = max(span.end or span.start for _, span in walk([run]))
        for text, span in rows:
            if span is None:
                _print(Text.assemble(" " * len("event  "), text), width)
            else:
                _print(Text.assemble(line(span.event, text, _figures(span)), _bar(span, run.start, end, bar)), width)
        out.print()
    usage = total(runs)
    out.print(
        f"{len(runs)} run{'s' * (len(runs) != 1)}" + (f", {spent(usage)}" if usage else ""),
        style="bold",
        soft_wrap=True,
    )
    if inherited := total(step for run in runs for step in run.children if step.inherited):
        out.print(f"Of that, its source spent {spent(inherited)}", style="dim", soft_wrap=True)
    if not is_tree and recording.children:
        notice("--tree also shows the steps of its children.", "dim")


def _about(recording: Recording) -> str:
    about = f"{recording.last} events from {datetime.fromtimestamp(recording.commits[0].at):%Y-%m-%d %H:%M:%S}"
    if recording.inherited and isinstance(fork := recording.entry(recording.inherited).event, Forked):
        about += f", forked from {fork.thread} at event {fork.event}"
    return about


def _rows(root: Span) -> Iterator[_Row]:
    stack: list[_Row | tuple[Span, str, str]] = [(root, "", "")]
    while stack:
        if isinstance(top := stack.pop(), _Row):
            yield top
            continue
        span, branch, trunk = top
        if span.kind == "agent" and [child.status for child in span.children] == [span.status]:
            stack.append((span.children[0], branch, trunk))  # The call would only repeat the row of its run.
            continue
        yield _Row(Text.assemble((branch, "dim"), _label(span)), span)
        is_run = span.kind == "run"
        ending = _ending(span)
        goes_on = bool(span.children or (is_run and ending))
        if is_run and span.input:
            yield _Row(Text.assemble((f"{trunk}{'│' if goes_on else ' '} » ", "dim"), _text(span.input)))
        if ending and is_run:
            stack.append(_Row(Text.assemble((f"{trunk}└ ", "dim"), ending)))
        elif ending:
            yield _Row(Text.assemble((f"{trunk}{'│' if goes_on else ' '} ", "dim"), ending))
        for index, child in enumerate(reversed(span.children)):
            is_last = index == 0 and not (is_run and ending)
            stack.append((child, trunk + ("└ " if is_last else "├ "), trunk + ("  " if is_last else "│ ")))


def _label(span: Span) -> Text:
    label = Text.assemble(_MARKS[span.status], " ", style="dim" if span.inherited else "")
    if span.kind == "run":
        label.append(escape(span.name), "bold")
    else:
        label.append(span.kind.replace("_", " "), _COLOURS.get(span.kind, "dim"))
        label.append(f" {escape(span.name)}".rstrip(), "" if span.kind in _COLOURS else "dim")
    notes: list[str] = [span.status] * (span.status not in ("completed", "failed"))
    notes += [f"{span.attempts} attempts"] * (span.attempts > 1)
    if notes:
        label.append(f" ({', '.join(notes)})", "yellow")
    if span.kind == "run":
        return label.append(f" {escape(span.run)}", "dim")
    said = [_text(span.input)] * bool(span.input) + [f"→ {_text(span.output)}"] * bool(span.output)
    return label.append("".join(f" {each}" for each in said), "dim")


def _ending(span: Span) -> Text | None:
    if span.error and span.status != "cancelled":
        return Text(_text(f"{span.error.code}: {span.error.message}"), "red")
    return Text.assemble(("« ", "dim"), _text(span.output)) if span.kind == "run" and span.output else None


def _text(text: str) -> str:
    return one_line(text, 2 * MAX_TEXT_CHARACTERS)


def _figures(span: Span) -> tuple[str, ...]:
    took = "" if span.end is None or span.inherited else duration(span.end - span.start)
    return (took, *_spending(span.usage))


def _spending(usage: Usage | None) -> tuple[str, str, str]:
    if usage is None:
        return "", "", ""
    cost = "?" if usage.cost is None else "<$0.000001" if 0 < usage.cost < 0.000001 else f"${usage.cost:.6f}"
    return f"{usage.input_tokens:,}", f"{usage.output_tokens:,}", cost


def _bar(span: Span, start: float, end: float, width: int) -> Text:
    """One that has not ended reaches the right edge."""
    if not width or end <= start or span.inherited:
        return Text()
    scale = width / (end - start)
    left = min(max(int((span.start - start) * scale), 0), width - 1)
    right = width if span.end is None else min(math.floor((span.end - start) * scale + 0.5), width)
    stroke = "╌" if span.end is None else "━" if right > left else "╸"
    colour = "red" if span.status == "failed" else _COLOURS.get(span.kind, "dim")
    return Text.assemble(" " * (left + 2), (stroke * max(right - left, 1), colour))


def _print(line: Text, width: int) -> None:
    line.rstrip()
    if out.is_terminal:
        line.truncate(width, overflow="ellipsis")
    out.print(line, soft_wrap=True)
