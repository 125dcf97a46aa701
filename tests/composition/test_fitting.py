from datetime import datetime
from typing import Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, computed_field, model_validator

from threadline import Agent, tool
from threadline.boundaries import Boundary
from threadline.composition.fitting import fits
from threadline.errors import SetupError


class Order(BaseModel):
    id: int
    note: str = ""


class Reference(BaseModel):
    id: float


class Closed(Reference):
    model_config = ConfigDict(extra="forbid")


class Refund(BaseModel):
    id: int
    amount: float


class Priced(Order):
    @computed_field
    def amount(self) -> float:
        return 1.0


class Parsed(Refund):
    @model_validator(mode="before")
    @classmethod
    def parse(cls, value):
        return {"id": value, "amount": 0}


class Tree(BaseModel):
    left: "Tree | None"
    right: "Tree | None"


class OtherTree(BaseModel):
    left: "OtherTree | None"
    right: "OtherTree | None"


@pytest.mark.parametrize(
    ("gives", "takes"),
    [
        (Any, int),
        (Order, Any),
        (int, float),
        (Order, Reference),
        (Priced, Refund),
        (int, Parsed),
        (dict[str, Any], Order),
        (Order, dict[str, Any]),
        (str, str | None),
        (str, Literal["a"]),
        (str, datetime),
        (Literal["a"], Literal["a", "b"]),
        (tuple[int, int], list[float]),
        (Tree, OtherTree),
        (Order.model_json_schema(), Reference),
        ({"type": "object"}, Order),
        ({"$ref": "#"}, int),
        ({"$ref": "#/nowhere"}, int),
        ({"allOf": [{"type": "string"}]}, int),
        (type("Opaque", (), {}), int),
    ],
)
def test_what_fits_or_cannot_be_told_is_let_through(gives, takes):
    assert fits(Boundary(gives), Boundary(takes)) is None


@pytest.mark.parametrize(
    ("gives", "takes", "flaw"),
    [
        (str, Order, "it is text, where an object is needed"),
        (float, int | None, "it is a number, where a whole number or null is needed"),
        (str | None, str, "it is null, where text is needed"),
        (Order, Refund | None, "`amount` is missing"),
        (Order, Closed, "`note` is not taken"),
        (list[Reference], list[Order], "`*.id` is a number, where a whole number is needed"),
        (dict[str, str], dict[str, int], "`*` is text, where a whole number is needed"),
        (tuple[int, str], tuple[int, int], "`1` is text, where a whole number is needed"),
        (tuple[int, int], tuple[int, int, int], "it has the wrong number of items"),
        (Literal["a", "c"], Literal["a", "b"], "it may be 'c', which is not one of the values taken"),
        ({"type": ["string", "null"]}, {"type": "string"}, "it is null, where text is needed"),
        (Order.model_json_schema(), Refund.model_json_schema(), "`amount` is missing"),
    ],
)
def test_a_mismatch_says_where_it_is(gives, takes, flaw):
    assert fits(Boundary(gives), Boundary(takes)) == flaw


def test_a_mismatch_is_refused_as_it_is_composed():
    with pytest.raises(SetupError, match="reader gives Order and payer takes Refund: `amount` is missing"):
        Agent("first") >> Agent("reader", output=Order) >> Agent("payer", input=Refund)


def test_a_tool_is_not_taken_for_a_plain_function():
    with pytest.raises(SetupError, match=r"ctx\.tool"):
        Agent("first") >> tool(name="refund", approval=True)(lambda text: text)
