"""Budgets, and the parts of one that are set aside for a call or a child."""

import math
from typing import Literal

from threadline.core.values import Record


class Budget(Record, frozen=True):
    """The most that one run may spend on model calls: tokens in and out, US dollars, or both."""

    tokens: int | None = None
    cost: float | None = None
    on_exhausted: Literal["fail", "wait"] = "fail"
    """`wait` asks a person for a top-up."""

    def __post_init__(self) -> None:
        if flaw := flaw_in_amounts(self.tokens, self.cost):
            raise ValueError(f"A budget {flaw}")
        if self.on_exhausted not in ("fail", "wait"):
            raise ValueError('A budget\'s on_exhausted is "fail" or "wait"')


def flaw_in_amounts(tokens: object, cost: object) -> str | None:
    if tokens is None and cost is None:
        return "needs tokens, cost or both"
    if tokens is not None and (type(tokens) is not int or not 0 < tokens < 2**53):
        return "takes a whole number of tokens, above 0"
    if cost is not None and (isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 < cost < math.inf):
        return "takes a cost in US dollars, above 0"
    return None


class Allowance(Record, frozen=True):
    """What is left of a budget, reserved for one model call. `input_tokens` is the most that its request can hold."""

    input_tokens: int
    tokens: int | None = None
    cost: float | None = None


class Share(Record, frozen=True):
    """Reserved for a step until its spending is known."""

    tokens: int = 0
    cost: float = 0.0

    def __add__(self, other: "Share") -> "Share":
        return Share(self.tokens + other.tokens, self.cost + other.cost)


NO_SHARE = Share()
