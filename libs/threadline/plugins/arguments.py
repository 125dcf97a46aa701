"""Conditions on a call's arguments, before validation. Each answers True, False, or None for "cannot tell"."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from threadline.errors import SetupError
from threadline.plugins.matching import Pattern

Test = Callable[[Any], bool | None]

_ORDERS = {"gt": operator.gt, "ge": operator.ge, "lt": operator.lt, "le": operator.le}
OPERATORS = (*_ORDERS, "equals", "in", "not_in", "matches")


class Conditions:
    """As in `{"amount": {"gt": 100}, "customer.tier": "gold"}`. All must hold, and a bare value means `equals`."""

    def __init__(self, written: object) -> None:
        if not isinstance(written, Mapping) or not written or any(each == {} for each in written.values()):
            raise SetupError("`when` gives conditions by argument, as in {amount: {gt: 100}}.")
        self._tests = [
            (str(path), _test(name, operand))
            for path, tests in written.items()
            for name, operand in (tests.items() if isinstance(tests, Mapping) else [("equals", tests)])
        ]

    def met_by(self, arguments: Mapping[str, Any]) -> bool | None:
        return _not(_any(_not(test(_at(path, arguments))) for path, test in self._tests))


def _test(name: str, operand: Any) -> Test:
    if name in _ORDERS:
        if _kind(operand) is not float:
            raise SetupError(f"`{name}` takes a number, such as 100 or 0.5.")
        return lambda value: _ORDERS[name](value, operand) if _kind(value) is float else None
    if name == "matches":
        pattern = Pattern(operand)
        return lambda value: pattern.is_in(value) if isinstance(value, str) else None
    if name not in OPERATORS:
        raise SetupError(f"There is no condition {name!r:.40}. Use one of: {', '.join(OPERATORS)}.")
    options = [operand] if name == "equals" else operand
    if not isinstance(options, list | tuple | set | frozenset) or not options or not all(map(_kind, options)):
        raise SetupError(f"`{name}` takes {'' if name == 'equals' else 'a list of '}text, numbers, true or false.")

    def is_among(value: Any) -> bool | None:
        return _any(value == each if _kind(value) is _kind(each) else None for each in options)

    return (lambda value: _not(is_among(value))) if name == "not_in" else is_among


def _at(path: str, arguments: Mapping[str, Any]) -> Any:
    """A name with a dot in it may be meant as it is, or as a path. If both are there, it is not known which."""
    value: Any = arguments
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if "." in path and path in arguments:
        return arguments[path] if value is None else None
    return value


def _kind(value: object) -> type | None:
    if isinstance(value, bool | str):
        return bool if isinstance(value, bool) else str
    return float if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else None


def _any(answers: Iterable[bool | None]) -> bool | None:
    given = set(answers)
    return True if True in given else None if None in given else False


def _not(answer: bool | None) -> bool | None:
    return None if answer is None else not answer
