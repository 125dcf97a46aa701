"""A report as tables, for a terminal or for the manual."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.report import Figure, Report

BEGIN, END = "<!-- figures -->", "<!-- /figures -->"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


def spread(samples: Sequence[float], unit: str = "") -> str:
    """The median, then the least and the greatest if they differ."""
    middle = number(median(samples)) + (unit if unit in ("", "x") else f" {unit}")
    least, greatest = number(min(samples)), number(max(samples))
    return middle if least == greatest else f"{middle} ({least} to {greatest})"


def tabulate(report: Report, *, judge: bool) -> list[Table]:
    scores = report.scores
    judged = [figure for figure in report.figures if judge and figure.target]
    others = [[each.name, spread(each.samples, each.unit)] for each in report.figures if each not in judged]
    tables = [
        Table("Targets", ["Measure", "Figure", "Target", "Result"], [_verdict(figure) for figure in judged]),
        Table(
            "The workload",
            ["System", "Runs/s", "One run alone, ms", "CPU per run, ms"],
            [[each.system, *map(spread, (each.runs_per_second, each.alone_ms, each.cpu_ms))] for each in scores],
        ),
        _by_process(report),
        Table("Other figures", ["Measure", "Figure"], others),
        Table("Failures", ["What went wrong"], [[failure] for failure in report.failures]),
        Table("Measured on", ["Part", "What"], [list(item) for item in report.setting.items()]),
    ]
    return [table for table in tables if table.rows]


def _verdict(figure: Figure) -> list[str]:
    assert figure.target is not None
    target = f"{figure.target.relation} {spread([figure.target.bound], figure.unit)}"
    return [figure.name, spread(figure.samples, figure.unit), target, "MISSED" if figure.is_missed else "met"]


def _by_process(report: Report) -> Table:
    names = list(dict.fromkeys(name for score in report.scores for name in score.cpu_ms_by_process))
    rows = []
    for score in report.scores:
        spent = score.cpu_ms_by_process
        rows.append([score.system, *(f"{median(spent[name]):.2f}" if name in spent else "" for name in names)])
    return Table("CPU per run by process, ms", ["System", *names], rows)


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
    rows = [table.header, ["-" * width for width in widths], *table.rows]
    return "\n".join([table.title, *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


def as_markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(row)} |" for row in [table.header, *table.rows])
    return "\n".join([f"### {table.title}", "", header, "|---" * len(table.header) + "|", *rows])


def with_figures(page: str, tables: Sequence[Table]) -> str:
    """The page, with these tables in place of those between its markers."""
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    return "\n\n".join([before + BEGIN, *map(as_markdown, tables), END + after])
