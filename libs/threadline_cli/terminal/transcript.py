"""A conversation, a state or a model's request, in full, for a person.

Each line of users' text stands behind a bar, so that none can pass for a heading or for another message.
"""

from collections.abc import Sequence

from rich.text import Text

from threadline.core import messages as said
from threadline.logs import escape
from threadline_cli.terminal.output import as_json, out, printable

_ROLES = {"user": "green", "assistant": "cyan", "tool": "magenta"}


def print_title(name: str, remark: str) -> None:
    _print((escape(name), "bold"), (f"  {escape(remark)}", "dim"))


def print_heading(heading: str, remark: str = "") -> None:
    out.print()
    print_title(heading, remark)


def print_messages(heading: str, messages: Sequence[said.Message]) -> None:
    print_heading(heading, "" if messages else "empty")
    for number, message in enumerate(messages, 1):
        colour = _ROLES[message.role]
        _print((f"{number:>3} ", "dim"), (message.role, colour), (f"  {escape(message.model or '')}", "dim"))
        for part in message.parts:
            _print_part(part, colour)


def print_value(heading: str, value: object) -> None:
    print_heading(heading, "" if value else "empty")
    if value:
        _quote(as_json(value, indent=2))


def print_request(prompt: said.Prompt, messages: Sequence[said.Message]) -> None:
    print_heading("Model", f"falls back to {', '.join(prompt.fallbacks)}" if prompt.fallbacks else "")
    _quote(escape(prompt.model))
    if prompt.params:
        print_value("Parameters", prompt.params)
    if prompt.instruction:
        print_heading("Instruction")
        _quote(prompt.instruction)
    if prompt.tools:
        print_heading("Tools")
    for tool in prompt.tools:
        _print("    ", (escape(tool.name), "magenta"))
        _quote(tool.description, "magenta")
        _quote(as_json(tool.parameters), "magenta", "dim")
    if prompt.output_schema is not None:
        print_value("Output schema", prompt.output_schema)
    print_messages("Messages", messages)


def _print_part(part: said.Part, colour: str) -> None:
    match part:
        case said.Text():
            _quote(part.text, colour)
        case said.Reasoning():
            _print(("    reasoning", "dim"))
            _quote(part.text, colour, "dim italic")
        case said.Media():
            where = part.url or f"{len(part.data or b''):,} bytes"
            _print(("    + ", colour), escape(f"{part.name or 'attachment'} ({part.media_type}, {where})"))
        case said.ToolCall():
            _print(("    → ", colour), escape(f"{part.name} {part.arguments}"), (f"  {escape(part.id)}", "dim"))
        case said.ToolResult():
            mark = ("    ✗ ", "red") if part.is_error else ("    ← ", colour)
            _print(mark, escape(part.name), (f"  {escape(part.call)}", "dim"))
            for each in part.parts:
                _print_part(each, mark[1])


def _quote(text: str, colour: str = "dim", style: str = "") -> None:
    """A terminal's lines are wrapped behind the bar. A pipe gets them whole, for `grep`."""
    if not text:
        return
    bar, lines = Text("    │ ", colour), [Text(line, style) for line in printable(text).split("\n")]
    if out.is_terminal:
        lines = [piece for line in lines for piece in line.wrap(out, max(out.width - len(bar), 20))]
    out.print(Text("\n").join(Text.assemble(bar, line) for line in lines), soft_wrap=True)


def _print(*pieces: str | tuple[str, str]) -> None:
    line = Text.assemble(*pieces)
    line.rstrip()
    out.print(line, soft_wrap=True)
