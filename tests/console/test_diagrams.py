import random
from itertools import combinations, pairwise

import pytest

from threadline.core.runs import Run
from threadline.errors import TooLargeError
from threadline.store.registry import Edge, Node, Structure
from threadline_gateway.console.diagrams import draw
from threadline_gateway.console.layers import Link, lay_out
from threadline_gateway.console.progress import Step, standings


def in_line(*nodes):
    nodes = (Node("start", "start"), *nodes, Node("end", "end"))
    return Structure("chain", nodes, tuple(Edge(*ends) for ends in pairwise(range(len(nodes)))))


@pytest.mark.parametrize("seed", range(20))
def test_nothing_overlaps_and_each_arrow_joins_its_boxes_even_in_cycles(seed):
    chance = random.Random(seed)
    widths = [chance.randint(60, 200) for _ in range(chance.randint(2, 14))]
    links = [Link(*chance.sample(range(len(widths)), 2), chance.choice([0, 90])) for _ in range(chance.randint(0, 25))]
    layout = lay_out(widths, links)
    for link, path in zip(links, layout.paths, strict=True):
        assert (path[0], path[-1]) == (layout.boxes[link.source], layout.boxes[link.target])
        assert {after.row - before.row for before, after in pairwise(path)} in ({1}, {-1})
    points = {*layout.boxes, *(point for path in layout.paths for point in path)}
    assert all(-1e-6 <= point.x - point.width / 2 <= layout.width - point.width + 1e-6 for point in points)
    assert all(abs(a.x - b.x) > (a.width + b.width) / 2 for a, b in combinations(points, 2) if a.row == b.row)


def test_a_graph_with_too_many_long_arrows_is_refused():
    with pytest.raises(TooLargeError):
        lay_out([100] * 200, [Link(n, n + 1) for n in range(199)] + [Link(n, 199) for n in range(100)])


def test_long_and_wide_names_are_cut_to_fit():
    boxes = draw(in_line(Node("agent", "w" * 200), Node("agent", "語" * 200))).boxes
    assert [box.name for box in boxes[1:3]] == ["w" * 23 + "…", "語" * 11 + "…"]


def test_nodes_of_one_name_take_its_steps_in_turn():
    structure = in_line(Node("agent", "a"), Node("agent", "a"), Node("agent", "a"))
    steps = [Step("agent", "a", "done", "first"), Step("agent", "a", "waiting", "second")]
    found = standings(structure, Run("r", "t", "whole", "waiting"), steps)
    assert [each[:2] for each in found[1:4]] == [("done", "first"), ("waiting", "second"), ("", None)]


@pytest.mark.parametrize(
    ("status", "steps", "expected"),
    [("running", [], "running"), ("failed", [], "failed"), ("failed", [Step("agent", "a", "failed", "c")], "done")],
)
def test_a_patterns_own_step_runs_until_what_follows_it_begins(status, steps, expected):
    structure = in_line(Node("stage", "route"), Node("agent", "a"))
    assert standings(structure, Run("r", "t", "whole", status), steps)[1].status == expected
