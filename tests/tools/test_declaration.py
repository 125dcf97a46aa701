import enum
import functools
import socket
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import Field

from threadline.errors import SetupError
from threadline.tools import ToolContext, tool


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Parcel:
    title: str
    speed: Speed


def test_the_schema_comes_from_the_hints_and_the_docstring_and_hides_the_context():
    @tool(approval=True, on_unknown="report")
    def refund(order: str, context: "ToolContext", amount: Annotated[float, Field(gt=0)] = 5):
        """Refund an order.

        Args:
            order: The order's number.
        """

    assert (refund.name, refund.spec.description) == ("refund", "Refund an order.")
    assert (refund.spec.approval, refund.spec.idempotent, refund.spec.on_unknown) == (True, False, "report")
    assert refund.spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["order"],
        "properties": {
            "order": {"type": "string", "description": "The order's number."},
            "amount": {"type": "number", "default": 5, "exclusiveMinimum": 0},
        },
    }


def test_generated_titles_are_dropped_but_a_field_named_title_stays():
    @tool
    def ship(parcel: Parcel): ...

    definitions = ship.spec.parameters["$defs"]
    assert definitions["Speed"] == {"type": "string", "enum": ["slow", "fast"]}
    assert "title" not in definitions["Parcel"]
    assert definitions["Parcel"]["properties"]["title"] == {"type": "string"}


def test_a_tool_is_still_its_function():
    @tool(name="sum", description="Adds.")
    def add(a: int, b: int):
        return a + b

    assert (add(1, b=2), add.__name__, add.name, add.spec.description) == (3, "add", "sum", "Adds.")


def test_parameters_may_have_names_that_pydantic_reserves():
    @tool
    def odd(json: int, model_config: int, _hidden: int): ...

    arguments = {"json": 1, "model_config": 2, "_hidden": 3}
    assert odd.schema.validate(arguments) == arguments


def test_a_model_cannot_set_what_a_method_or_a_partial_has_fixed():
    class Shop:
        def refund(self, order: str, account: str):
            """Refund an order."""

    made = tool(functools.partial(Shop().refund, account="ours"))
    assert (made.name, made.spec.description) == ("refund", "Refund an order.")
    assert list(made.spec.parameters["properties"]) == ["order"]


def fine(order: str): ...
def variadic(*orders: str): ...
def positional(order: str, /): ...
def untyped_context(ctx): ...
def unwritable(order: str, line: socket.socket): ...
def undefined(order: "Missing"): ...  # noqa: F821
def unbound(self, order: str): ...
def streaming():
    yield


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (variadic, {}, "'variadic'.*Name each parameter"),
        (positional, {}, "Remove the /"),
        (untyped_context, {}, "ctx: ToolContext"),
        (unwritable, {}, "cannot write 'line' as JSON"),
        (undefined, {}, "'order' cannot be read.*Missing"),
        (unbound, {}, "method with no object"),
        (streaming, {}, "it yields"),
        (lambda: None, {}, "needs a name"),
        ("refund", {}, "takes a function"),
        (tool(fine), {}, "is a tool already"),
        (functools.wraps(tool(fine))(lambda order: None), {}, "Put @tool outermost"),
        (functools.partial(tool(fine), order="17"), {}, "Put @tool outermost"),
        (fine, {"validate": lambda ordr="": True}, "takes 'ordr'"),
        (fine, {"timeout": 0}, "timeout must be"),
        (fine, {"approval": "no"}, "True or False"),
        (fine, {"on_unknown": "retry"}, "on_unknown must be"),
        (fine, {"aproval": True}, "no option 'aproval'"),
        (fine, {"reconcile": lambda number: None}, "takes 'number'.*order, ctx"),
    ],
)
def test_what_cannot_be_a_tool_is_told_why(function, options, reason):
    with pytest.raises(SetupError, match=reason):
        tool(function, **options)


@pytest.mark.parametrize(("module", "heavy"), [("threadline.tools", "pydantic"), ("threadline_tools.main", "mcp")])
def test_a_slow_library_is_not_imported_until_it_is_needed(module, heavy):
    subprocess.run([sys.executable, "-c", f"import sys, {module}; assert {heavy!r} not in sys.modules"], check=True)
