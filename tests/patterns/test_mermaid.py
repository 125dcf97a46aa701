import re
from pathlib import Path

import pytest

from tests.cli.command import threadline
from tests.patterns.scripts import agent
from threadline import Flow
from threadline.composition import cond
from threadline.errors import TooLargeError
from threadline.patterns import chain, graph, parallel, router
from threadline.patterns.mermaid import mermaid

APP = Path(__file__).parent / "app"
a, b, c = map(agent, "abc")


def arrows(diagram):
    """With each box's text in place of its id."""
    texts = dict(re.findall(r'(n\d+) ?[\[({]+"(.*)"', diagram))
    lines = (line.strip() for line in diagram.splitlines() if ">" in line)
    return [re.sub(r"n\d+", lambda id: texts[id[0]], line).replace('"', "") for line in lines]


def test_the_command_draws_a_declared_graph_with_no_stack_or_provider():
    done = threadline(APP.parent, "graph", "graph", "app")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith('flowchart TD\n  subgraph n1 ["graph (graph)"]\n    n2["start#58; first"]\n')
    assert arrows(done.stdout)[:2] == [
        "start#58; first -->|the output contains #34;first#34;| wait#58; held",
        "start#58; first -->|otherwise| never#58; judge",
    ]
    done = threadline(APP, "graph", "ruoter")
    assert done.returncode != 0 and "Did you mean 'router'?" in done.stderr


def test_nested_patterns_and_compositions_are_joined_end_to_end():
    assert arrows(mermaid(a >> parallel([b, c]) >> router([a, "far"]))) == [
        "route --> a",
        "route --> far",
        "a --> b & c",
        "b & c --> route",
    ]


def test_alternatives_and_wrappers_are_shown():
    diagram = mermaid(a.or_else(b).timeout(5) >> cond(bool, b.zip(c), a))
    assert arrows(diagram) == ["a -->|fails| b", "cond -->|yes| b & c", "cond -->|no| a", "a & b --> cond"]
    assert '["timeout' in diagram


def test_calls_and_handoffs_that_go_in_circles_are_drawn_once():
    desk, billing = agent("desk", agents=[a], handoffs=["billing"]), agent("billing", agents=[a], handoffs=["desk"])
    diagram = mermaid("desk", {"desk": desk, "billing": billing})
    assert sorted(arrows(diagram)) == [
        "billing -.->|calls| a",
        "billing ==>|hands off| desk",
        "desk -.->|calls| a",
        "desk ==>|hands off| billing",
    ]
    assert diagram.count('["') == 3


def test_names_stay_text():
    diagram = mermaid(graph({'"] --> x["<b>`$$': a, "1. _a_b_": a, "direction LR": a}))
    assert re.findall(r'\["(.*)#58; a"\]', diagram) == [
        "#34;#93; --#62; x#91;#34;#60;b#62;#96;#36;#36;",
        "1#46; #95;a_b#95;",
        "direction#32;LR",
    ]
    assert "\x1b" not in mermaid(Flow("a\x1b[2J", None))


def test_a_diagram_has_a_limit():
    whole = a
    for _ in range(20):
        whole = chain([whole, whole])
    with pytest.raises(TooLargeError, match="Draw one of its parts"):
        mermaid(whole)
