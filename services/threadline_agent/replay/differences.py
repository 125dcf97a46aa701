"""How today's code differs from a record, in words and as a diff."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import msgspec

from threadline.core.messages import Media, Message, Part, Prompt, ToolCall, ToolResult
from threadline.logs import escape

ORDER = "the order of steps"

MAX_LINES = 200
MAX_WIDTH = 160
"""A longer line is shown around its first change."""

Request = tuple[Prompt, list[Message]]


@dataclass(frozen=True)
class Difference:
    thread: str
    agent: str
    run: str
    step: str | None
    event: int
    """Where it is in the record."""
    at: float
    subject: str
    recorded: str
    today: str

    @property
    def headline(self) -> str:
        """The same for differences of one kind."""
        return escape(f"{self.agent} differs in {self.subject}")

    def text(self) -> str:
        """Safe to print on a terminal."""
        step = "" if self.step is None else f", step {self.step}"
        place = escape(f"thread {self.thread}, run {self.run}{step}, event {self.event}")
        return "\n".join((f"{self.headline} ({place})", "--- recorded", "+++ today", *diff(self.recorded, self.today)))


def diff(old: str, new: str) -> list[str]:
    """Its lines begin with a space, `-`, `+`, `@` between passages, or `?` for a mark under what changed."""
    lines = list(_passages(*([escape(line) for line in text.split("\n")] for text in (old, new))))
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"@ and {len(lines) - MAX_LINES} more lines"]


def _passages(old: list[str], new: list[str]) -> Iterator[str]:
    for number, passage in enumerate(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes()):
        if number:
            yield "@ ..."
        for kind, a, b, c, d in passage:
            if kind == "replace" and b - a == d - c:
                for pair in zip(old[a:b], new[c:d], strict=True):
                    yield from _marked(*pair)
            elif kind == "equal":
                yield from (f"  {_cut(line)}" for line in old[a:b])
            else:
                yield from (f"- {_cut(line)}" for line in old[a:b])
                yield from (f"+ {_cut(line)}" for line in new[c:d])


def _marked(old: str, new: str) -> Iterator[str]:
    start = len(commonprefix([old, new]))  # noqa: RUF071
    end = len(commonprefix([old[start:][::-1], new[start:][::-1]]))  # noqa: RUF071
    skip = max(start - MAX_WIDTH // 3, 0) if max(len(old), len(new)) > MAX_WIDTH else 0
    lead = "..." if skip else ""
    yield f"- {lead}{_cut(old[skip:])}"
    yield f"+ {lead}{_cut(new[skip:])}"
    if start + end > len(new) // 2:
        yield f"? {' ' * (len(lead) + start - skip)}{'^' * min(max(len(new) - start - end, 1), MAX_WIDTH // 2)}"


def _cut(line: str) -> str:
    return line if len(line) <= MAX_WIDTH else f"{line[:MAX_WIDTH]}..."


def shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False)


def describe(gist: dict[str, Any]) -> str:
    told = ("arguments", "input", "output", "error", "reason")
    return "\n".join((gist["step"], *(shown(gist[aspect]) for aspect in told if gist.get(aspect) is not None)))


def between_requests(then: Request, now: Request) -> tuple[str, str, str]:
    """The first part in which they differ, as it was and as it is."""
    parts = zip(_parts(*then).items(), _parts(*now).values(), strict=True)
    whole = ("the request", shown(then), shown(now))
    return next(((subject, old, new) for (subject, old), new in parts if old != new), whole)


def _parts(prompt: Prompt, messages: list[Message]) -> dict[str, str]:
    return {
        "the prompt": prompt.instruction,
        "the tools": "\n".join(f"{each.name}: {each.description}\n{shown(each.parameters)}" for each in prompt.tools),
        "the model": "\n".join((prompt.model, *prompt.fallbacks)),
        "the model's parameters": shown(prompt.params),
        "the output type": shown(prompt.output_schema),
        "the conversation": "\n".join(f"{each.role}: {_said(part)}" for each in messages for part in each.parts),
    }


def _said(part: Part) -> str:
    if isinstance(part, ToolCall):
        return f"{part.name}({part.arguments})"
    if isinstance(part, ToolResult):
        return f"{part.name} {'fails' if part.is_error else 'returns'} {' '.join(map(_said, part.parts))}"
    return f"[{part.name or part.media_type}]" if isinstance(part, Media) else part.text
