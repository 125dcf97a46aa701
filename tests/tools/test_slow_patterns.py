"""A schema's pattern is checked on a service's event loop, against text that a user can have a model write."""

import re

import pytest
from mcp_types import Tool

from threadline.boundaries import Boundary
from threadline.config import ServerConfig
from threadline.core.steps import CallTool
from threadline.errors import InvalidError
from threadline_tools.servers.offered import Offered

WORDS = r"^(\w+\s?)*$"
"""Python's engine takes twice as long for each further letter of `UNFIT`."""
UNFIT = {"name": "a" * 60 + "!"}


@pytest.fixture(autouse=True)
def no_backtracking(monkeypatch):
    """Fails at once, where the test would otherwise never end."""
    search = re.search
    monkeypatch.setattr(
        re, "search", lambda p, *rest: pytest.fail("It backtracks.") if p == WORDS else search(p, *rest)
    )


def schema(**more):
    return {"type": "object", "properties": {"name": {"type": "string", "pattern": WORDS, **more}}}


def test_an_mcp_tools_arguments_are_checked_in_linear_time():
    offered = Offered([Tool(name="greet", input_schema=schema())], ServerConfig(command="never-started"))
    assert offered.refusal(CallTool("server", "greet", {"name": "Ann Lee"})) is None
    assert "name: 'aaa" in offered.refusal(CallTool("server", "greet", UNFIT)).message


def test_so_is_a_part_of_a_schema_that_names_its_own_dialect():
    with pytest.raises(InvalidError, match="does not match"):
        Boundary(schema(**{"$schema": "https://json-schema.org/draft/2020-12/schema"})).load("answer", UNFIT)
