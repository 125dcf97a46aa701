"""An agent's structure as boxes and curves, which a template writes out as SVG."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from threadline.store.registry import AgentInfo, Edge, Node, Structure
from threadline_gateway.console.layers import Link, Point, lay_out

MAX_ADDED_NODES = 12
"""Of each kind that is added to what an agent registered: toolboxes, and agents that a run called."""

ROW = 44
MARGIN = 12
BOX_HEIGHT, END_HEIGHT = 46, 24
NAME_COLUMNS, NOTE_COLUMNS = 24, 30
NAME_COLUMN, NOTE_COLUMN = 7.9, 6.7
"""The widths of a character in the stylesheet's two sizes of its fixed-width font."""

_NOTES = {"self": "", "agent": "agent", "function": "function", "stage": "step", "tools": "tools"}
_EDGE_LABELS = {"calls": "calls", "handoff": "hands off"}


class Box(NamedTuple):
    node: Node
    name: str
    note: str
    x: float
    y: float
    width: float
    height: float


class Curve(NamedTuple):
    edge: Edge
    path: str
    label: str
    x: float
    y: float
    width: float


class Diagram(NamedTuple):
    boxes: list[Box]
    curves: list[Curve]
    width: float
    height: float


def completed(agent: AgentInfo, called: Iterable[str]) -> Structure:
    """With its toolboxes, and with the agents that a run `called`, which a workflow need not declare."""
    structure = agent.structure or Structure("agent", (Node("self", agent.name),))
    if not structure.nodes or structure.nodes[0].kind != "self":
        return structure
    known = {node.name for node in structure.nodes if node.kind == "agent"}
    others = [Node("agent", name) for name in dict.fromkeys(called) if name not in known]
    boxes = [Node("tools", name) for name in agent.toolboxes if "/" not in name]
    if agent.tools:
        boxes.insert(0, Node("tools", f"agent/{agent.name}", title=", ".join(agent.tools)))
    added = [*others[:MAX_ADDED_NODES], *boxes[:MAX_ADDED_NODES]]
    edges = (
        Edge(0, index, "calls" if node.kind == "agent" else "uses")
        for index, node in enumerate(added, len(structure.nodes))
    )
    return Structure(structure.kind, (*structure.nodes, *added), (*structure.edges, *edges))


@lru_cache(maxsize=32)
def draw(structure: Structure) -> Diagram:
    """Raises `TooLargeError`."""
    texts = [(_cut(node.title or node.name, NAME_COLUMNS), _note(node, structure.kind)) for node in structure.nodes]
    widths = [
        64 if _is_end(node) else max(124, _columns(name) * NAME_COLUMN + 28, _columns(note) * NOTE_COLUMN + 28)
        for node, (name, note) in zip(structure.nodes, texts, strict=True)
    ]
    edges = [edge for edge in structure.edges if edge.source != edge.target]
    labels = [_cut(edge.label or _EDGE_LABELS.get(edge.kind, ""), NOTE_COLUMNS) for edge in edges]
    links = [
        Link(edge.source, edge.target, _columns(label) * NOTE_COLUMN + 8 if label else 0)
        for edge, label in zip(edges, labels, strict=True)
    ]
    layout = lay_out(widths, links)
    boxes = [
        Box(
            node, *text, round(_x(point), 1), _y(point), round(point.width), END_HEIGHT if _is_end(node) else BOX_HEIGHT
        )
        for node, text, point in zip(structure.nodes, texts, layout.boxes, strict=True)
    ]
    curves = []
    for edge, label, link, points in zip(edges, labels, links, layout.paths, strict=True):
        at = points[1] if points[0].row < points[-1].row else points[-2]
        path = _path(boxes[edge.source], points[1:-1], boxes[edge.target])
        curves.append(Curve(edge, path, label, round(_x(at), 1), _y(at), round(link.label_width)))
    height = max(box.y + box.height / 2 for box in boxes) + MARGIN
    return Diagram(boxes, curves, round(layout.width + 2 * MARGIN), height)


def _path(source: Box, between: list[Point], target: Box) -> str:
    down = 1 if target.y > source.y else -1

    def port(box: Box, toward: Point, side: int) -> tuple[float, float]:
        """Arrows that come from different sides meet a box at different places."""
        reach = 0 if _is_end(box.node) else box.width / 2 - 18
        return box.x + max(-reach, min(reach, (_x(toward) - box.x) / 3)), box.y + side * box.height / 2

    stops = [port(source, between[0], down)]
    for point in between:  # It passes a row of boxes straight, so as to cut no corner.
        stops += [(_x(point), _y(point) + down * shift) for shift in ((0,) if point.row % 2 else (-20, 20))]
    x, y = port(target, between[-1], -down)
    stops.append((x, y - down * 7))  # The arrow's head takes the rest.
    slopes = [(x2 - x1) / (y2 - y1) for (x1, y1), (x2, y2) in pairwise(stops)]
    tangents = [0.0, *(1.5 * min(a, b, key=abs) if a * b > 0 else 0.0 for a, b in pairwise(slopes)), 0.0]
    path = f"M{stops[0][0]:.1f} {stops[0][1]}"
    for ((x1, y1), leaving), ((x2, y2), arriving) in pairwise(zip(stops, tangents, strict=True)):
        pull = (y2 - y1) * 0.4
        path += f"C{x1 + leaving * pull:.1f} {y1 + pull:.1f} {x2 - arriving * pull:.1f} {y2 - pull:.1f} {x2:.1f} {y2}"
    return f"{path}v{down}"


def _x(point: Point) -> float:
    return MARGIN + point.x


def _y(point: Point) -> float:
    return MARGIN + BOX_HEIGHT / 2 + point.row * ROW


def _is_end(node: Node) -> bool:
    return node.kind in ("start", "end")


def _note(node: Node, kind: str) -> str:
    what = node.name if node.title not in ("", node.name) and node.kind != "tools" else _NOTES.get(node.kind) or kind
    return _cut(f"{what} in {node.within}" if node.within else what, NOTE_COLUMNS)


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _cut(text: str, columns: int) -> str:
    if _columns(text[: columns + 1]) <= columns:
        return text
    return next(text[:size] for size in range(columns, 0, -1) if _columns(text[:size]) < columns) + "…"
