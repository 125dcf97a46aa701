"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys

import msgspec
from rich.console import Console

from threadline.core.runs import Run
from threadline.core.values import as_text
from threadline.logs import escape

# JSON lets these stand unescaped, but a terminal may obey them.
_LEFT_BY_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class PlainConsole(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which means that a run failed."""
        raise BrokenPipeError


out = PlainConsole()
err = PlainConsole(stderr=True)


def printable(text: str) -> str:
    """Keeps the text's lines."""
    return escape(text.replace("\r\n", "\n"), keep="\n\t")


def one_line(value: object, limit: int) -> str:
    text = escape(as_text(value)[: limit + 1])
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def quantity(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, indent=indent)
    return _LEFT_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: object) -> None:
    print(as_json(value), flush=True)


def print_answer(output: object) -> None:
    """A pipe gets the answer exactly, but for a final newline. Typed output is one line of JSON."""
    text = output if isinstance(output, str) else as_json(output)
    print(printable(text) if sys.stdout.isatty() else text, end="" if text.endswith("\n") else "\n", flush=True)


def notice(text: str, style: str = "") -> None:
    err.print(printable(text), style=style, soft_wrap=True)


def print_started(run: Run, whole: bool) -> None:
    """Its thread and its id, as `cancel` and `events` take them."""
    print_json(run) if whole else print(f"{escape(run.thread)} {escape(run.id)}")
