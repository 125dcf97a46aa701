"""Laying a directed graph out in rows, from top to bottom.

Boxes take every second row. An arrow is a chain of points, one in each row that it crosses, so it passes between boxes
and has room for its label.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from threadline.errors import TooLargeError

MAX_POINTS = 10_000
SWEEPS = 8
GAP = 20.0


class Link(NamedTuple):
    source: int
    target: int
    label_width: float = 0


@dataclass(eq=False)
class Point:
    row: int
    width: float
    x: float = 0
    """Of its middle."""
    above: list["Point"] = field(default_factory=list, repr=False)
    below: list["Point"] = field(default_factory=list, repr=False)


class Layout(NamedTuple):
    boxes: list[Point]
    paths: list[list[Point]]
    """For each link, from its source to its target. Its label goes at the second point from the top."""
    width: float


def lay_out(widths: Sequence[float], links: Sequence[Link]) -> Layout:
    """No link may lead from a box to itself."""
    turned = _closing_cycles(len(widths), links)
    downward = [(link.target, link.source) if link in turned else link[:2] for link in links]
    boxes = [Point(2 * rank, width) for rank, width in zip(_ranks(len(widths), downward), widths, strict=True)]
    if sum(boxes[low].row - boxes[high].row for high, low in downward) > MAX_POINTS:
        raise TooLargeError("The graph has too many long arrows to draw.")
    rows: list[list[Point]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in boxes:
        rows[box.row].append(box)
    paths = []
    for link, (high, low) in zip(links, downward, strict=True):
        between = [Point(row, 0) for row in range(boxes[high].row + 1, boxes[low].row)]
        between[0].width = link.label_width
        for point in between:
            rows[point.row].append(point)
        path = [boxes[high], *between, boxes[low]]
        for upper, lower in pairwise(path):
            upper.below.append(lower)
            lower.above.append(upper)
        paths.append(path[::-1] if link in turned else path)
    _arrange(rows)
    left = min(row[0].x - row[0].width / 2 for row in rows)
    for point in (point for row in rows for point in row):
        point.x -= left
    return Layout(boxes, paths, max(row[-1].x + row[-1].width / 2 for row in rows))


def _closing_cycles(size: int, links: Sequence[Link]) -> set[Link]:
    """Those that lead back to a box on the way to them."""
    leaving: list[list[Link]] = [[] for _ in range(size)]
    for link in reversed(links):
        leaving[link.source].append(link)
    found = set[Link]()
    for first in range(size):
        way = [first]
        while way:
            if not leaving[way[-1]]:
                way.pop()
            elif (link := leaving[way[-1]].pop()).target in way:
                found.add(link)
            else:
                way.append(link.target)
    return found


def _ranks(size: int, downward: Sequence[tuple[int, int]]) -> list[int]:
    above: dict[int, list[int]] = {box: [] for box in range(size)}
    for high, low in downward:
        above[low].append(high)
    ranks = [0] * size
    for box in TopologicalSorter(above).static_order():
        ranks[box] = max((ranks[each] + 1 for each in above[box]), default=0)
    return ranks


def _arrange(rows: list[list[Point]]) -> None:
    """Each point is drawn towards its neighbours: those above, those below, and in the end both."""
    for row in rows:
        _place(row, [0] * len(row))
    for sweep in range(SWEEPS):
        is_down = sweep % 2 == 0
        for row in rows if is_down else rows[::-1]:
            wishes = {point: _middle(point.above if is_down else point.below, point) for point in row}
            row.sort(key=wishes.__getitem__)
            _place(row, [wishes[point] for point in row])
    for row in rows * SWEEPS:
        _place(row, [_middle(point.above + point.below, point) for point in row])


def _middle(neighbours: list[Point], point: Point) -> float:
    return fmean(each.x for each in neighbours) if neighbours else point.x


def _place(row: list[Point], wishes: Sequence[float]) -> None:
    """As near to the wishes as order and gaps allow: points that would overlap move as one, to their mean."""
    offsets = [0.0, *accumulate((left.width + right.width) / 2 + GAP for left, right in pairwise(row))]
    groups: list[tuple[float, int]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        total, size = wish - offset, 1
        while groups and groups[-1][0] / groups[-1][1] > total / size:
            earlier = groups.pop()
            total, size = total + earlier[0], size + earlier[1]
        groups.append((total, size))
    shifts = (total / size for total, size in groups for _ in range(size))
    for point, offset, shift in zip(row, offsets, shifts, strict=True):
        point.x = offset + shift
