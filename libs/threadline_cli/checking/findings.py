"""One line of the report, and how it looks."""

import textwrap
from typing import Literal, NamedTuple

from rich.text import Text

from threadline_cli.terminal.output import out, printable, quantity

Verdict = Literal["ok", "warning", "failed", "skipped"]

_STYLES: dict[Verdict, str] = {"ok": "green", "warning": "yellow", "failed": "bold red", "skipped": "dim"}
_COLUMN = 9


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    detail: str = ""


def show(finding: Finding) -> None:
    said = printable(f"{finding.subject}: {finding.detail}" if finding.detail else finding.subject)
    lines = textwrap.indent(said, " " * _COLUMN).lstrip()
    out.print(Text.assemble((finding.verdict.ljust(_COLUMN), _STYLES[finding.verdict]), lines), soft_wrap=True)


def summary(findings: list[Finding]) -> str:
    failed, warned = (sum(each.verdict == verdict for each in findings) for verdict in ("failed", "warning"))
    return (quantity(failed, "problem") if failed else "No problems") + (
        f", {quantity(warned, 'warning')}." if warned else "."
    )
