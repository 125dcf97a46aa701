"""Any agent as a Mermaid flowchart, as far as can be told without running it."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from threadline.agents import Agent
from threadline.composition.parts import Part, label_of
from threadline.errors import TooLargeError
from threadline.patterns.pattern import Known, found
from threadline.patterns.structure import OPERATORS, Ends, lay_out
from threadline.runnable import Runnable
from threadline.workflows.declaration import Workflow

MAX_LINES = 5000
MAX_DEPTH = 100

# Mermaid reads HTML, Markdown, formulas, icons and its own directives in a label, even within quotes.
_SPECIAL = re.compile(r"[^\w .,()-]|(?<![^\W_])_|_(?![^\W_])|^-|(?<=\d)[.)](?= |$)|(?<=direction) |(?<=www)\.")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def mermaid(agent: Part, known: Known | None = None) -> str:
    """`known` has the agents that names stand for. Each is opened up once, however often it is called."""
    diagram = _Diagram(known or {})
    diagram.draw(agent, 1)
    return "\n".join(["flowchart TD", *diagram.boxes, *dict.fromkeys(diagram.arrows)]) + "\n"


class _Diagram:
    def __init__(self, known: Known) -> None:
        self.boxes: list[str] = []
        self.arrows: list[str] = []
        self._known = known
        self._drawn: dict[str, Ends[str]] = {}
        self._levels = 0
        self._ids = (f"n{number}" for number in count(1))

    def draw(self, given: Part, indent: int, title: str = "") -> Ends[str]:
        if self._levels >= MAX_DEPTH or len(self.boxes) + len(self.arrows) > MAX_LINES:
            raise TooLargeError(f"The diagram is over {MAX_LINES} lines or {MAX_DEPTH} levels. Draw one of its parts.")
        self._levels += 1
        ends = self._draw(given, indent, title)
        self._levels -= 1
        return ends

    def _draw(self, given: Part, indent: int, title: str) -> Ends[str]:
        part, name = found(given, self._known), label_of(given)
        text = name if title in ("", name) else f"{title}: {name}"
        if isinstance(part, str):
            return self._box("[[]]", text, indent)
        if isinstance(part, Agent):
            return self._box("[]", text, indent) if name in self._drawn else self._agent(part, text, indent)
        if not part.parts:
            return self._box("()", text, indent)
        if name in OPERATORS and text == name:
            return self._inside(part, indent)
        return self._framed(part, text, indent)

    def _agent(self, agent: Agent[Any, Any], text: str, indent: int) -> Ends[str]:
        body = agent.body if isinstance(agent, Workflow) else None
        if body is not None and body.parts:
            own = self._drawn[agent.name] = Ends[str]([], [])
            inside = self._framed(body, f"{text} ({body.label})", indent, own)
        else:
            own = inside = self._drawn[agent.name] = self._box("[]", text, indent)
        called = (*agent.agents, *(agent.calls if isinstance(agent, Workflow) else ()))
        for others, line, label in ((called, "-.->", "calls"), (agent.handoffs, "==>", "hands off")):
            for other in others:
                ends = self._drawn.get(label_of(other)) or self.draw(other, indent)
                if isinstance(other, str):
                    self._drawn.setdefault(other, ends)
                self._join(own.exits, ends.entries, label, line)
        return inside

    def _framed(self, flow: Runnable[Any, Any], text: str, indent: int, frame: Ends[str] | None = None) -> Ends[str]:
        id = next(self._ids)
        for ends in frame or ():
            ends.append(id)
        self.boxes.append(f"{'  ' * indent}subgraph {id} [{_quoted(text)}]")
        inside = self._inside(flow, indent + 1)
        self.boxes.append(f"{'  ' * indent}end")
        return inside

    def _inside(self, flow: Runnable[Any, Any], indent: int) -> Ends[str]:
        return lay_out(
            flow,
            lambda stage: self._box("{{}}", stage, indent),
            lambda part, title: self.draw(part, indent, title),
            self._join,
        )

    def _box(self, shape: str, text: str, indent: int) -> Ends[str]:
        id, half = next(self._ids), len(shape) // 2
        self.boxes.append(f"{'  ' * indent}{id}{shape[:half]}{_quoted(text)}{shape[half:]}")
        return Ends[str]([id], [id])

    def _join(self, sources: Sequence[str], targets: Sequence[str], label: str, line: str = "-->") -> None:
        said = f"|{_quoted(label)}|" if label else ""
        self.arrows.append(f"  {' & '.join(sources)} {line}{said} {' & '.join(targets)}")


def _quoted(text: str) -> str:
    shown = _UNPRINTABLE.sub("\ufffd", text).strip() or "?"
    escaped = _SPECIAL.sub(lambda special: f"#{ord(special[0])};", shown)
    return f'"{escaped}"'
