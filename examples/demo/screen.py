"""How the demo looks. A tick is printed only by a check that passed."""

from contextlib import AbstractContextManager, nullcontext

from rich.text import Text

from threadline.logs import escape
from threadline_cli.terminal.output import out


class DemoError(Exception):
    """What happened is not what the demo claims."""


def heading(text: str) -> None:
    out.print(f"\n{text}", style="bold")


def say(who: str, text: str, style: str = "") -> None:
    _row(Text(who, "dim"), 9, Text(escape(" ".join(text.split())), style))


def check(holds: object, claim: str, otherwise: str) -> None:
    if not holds:
        raise DemoError(otherwise)
    _row(Text("✓", "green"), 1, Text(escape(claim)))


def meanwhile(text: str) -> AbstractContextManager[object]:
    return out.status(Text(text, "dim")) if out.is_terminal else nullcontext()


def _row(label: Text, width: int, text: Text) -> None:
    """Wraps under its own first word on a terminal, and not at all in a pipe."""
    indent = Text.assemble("  ", label, " " * (width - len(label) + 1))
    for line in text.wrap(out, out.width - len(indent)) if out.is_terminal else [text]:
        out.print(indent + line, soft_wrap=True)
        indent = Text(" " * len(indent))
