"""A condition as data, which a config file can hold and a diagram can show."""

from collections.abc import Callable
from typing import Any

from threadline.boundaries import ANYTHING
from threadline.core.values import encode
from threadline.errors import InvalidError, SetupError
from threadline.failures import ProcessingError


def _plain(value: Any) -> Any:
    """A model that is asked for one word may give "Billing\\n", and "17" where a number is meant."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (value if isinstance(value, str) else encode(value).decode()).strip().casefold()


def _number(value: Any) -> float:
    try:
        if not isinstance(value, bool) and (number := float(value)) == number:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{value!r:.100} is not a number")


def _contains(value: Any, part: Any) -> bool:
    if not isinstance(value, str | list | None):
        raise ValueError(f"{value!r:.100} is neither text nor a list")
    return _plain(part) in (_plain(value) if isinstance(value, str) else map(_plain, value or ()))


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": lambda value, other: bool(_plain(value) == _plain(other)),
    "not_equals": lambda value, other: bool(_plain(value) != _plain(other)),
    "one_of": lambda value, others: _plain(value) in map(_plain, others),
    "contains": _contains,
    "above": lambda value, limit: _number(value) > limit,
    "below": lambda value, limit: _number(value) < limit,
    "at_least": lambda value, limit: _number(value) >= limit,
    "at_most": lambda value, limit: _number(value) <= limit,
}


class When:
    """True of an output if every test is, as in `When("order.total", above=100)`. With no field, of the whole of it."""

    def __init__(self, field: str = "", **tests: Any) -> None:
        if not isinstance(field, str) or not tests or tests.keys() - _TESTS.keys():
            raise SetupError(f"A condition has a field, if any, and one or more of these tests: {', '.join(_TESTS)}.")
        try:
            self.tests: dict[str, Any] = ANYTHING.dump("condition", tests)
        except InvalidError as error:
            raise SetupError(str(error)) from None
        if not isinstance(self.tests.get("one_of", []), list):
            raise SetupError("A condition's one_of must be a list.")
        for name in tests.keys() & {"above", "below", "at_least", "at_most"}:
            if type(self.tests[name]) not in (int, float):
                raise SetupError(f"A condition's {name} must be a number.")
        self.field = field
        self.path = field.split(".") if field else []

    def __call__(self, output: Any) -> bool:
        value = ANYTHING.dump("output", output)
        try:
            for key in self.path:
                if not isinstance(value, dict | None):
                    raise ValueError(f"{value!r:.100} has no fields")
                value = (value or {}).get(key)
            return all(_TESTS[name](value, other) for name, other in self.tests.items())
        except ValueError as error:
            raise ProcessingError(f"Cannot tell whether {self}: {error}.", code="invalid_output") from None

    def __str__(self) -> str:
        tests = (f"{name.replace('_', ' ')} {encode(other).decode()}" for name, other in self.tests.items())
        return f"{self.field or 'the output'} {' and '.join(tests)}"
