"""The type of an agent's input or output. Values cross it as JSON, and are checked both ways."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from threadline.core.values import MAX_VALUE_BYTES, check_depth
from threadline.errors import InvalidError, TooLargeError
from threadline.outputs import checker_of, schema_of
from threadline.schema_checks import Checker

MAX_FLAWS = 10
MAX_FLAW_CHARACTERS = 300

_FENCE = re.compile(r"^```[a-z]*\s*$(.*?)^```", re.DOTALL | re.MULTILINE)


class Boundary:
    """`kind` is a type that pydantic knows, a JSON Schema, or `Any`. Methods raise `InvalidError`, naming `what`."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    @cached_property
    def schema(self) -> dict[str, Any]:
        return schema_of(self.kind)

    def load(self, what: str, value: Any) -> Any:
        """A new object from JSON. Text that does not fit is tried as JSON, since a terminal gives only text."""
        try:
            return self._validate(what, _written(what, value))
        except InvalidError:
            if not isinstance(value, str) or not _is_json(value):
                raise
        return self._validate(what, value.encode())

    def dump(self, what: str, value: Any) -> Any:
        """The JSON of an object that fits."""
        return msgspec.json.decode(_written(what, self.load(what, value)))

    def keep(self, what: str, value: Any) -> Any:
        """For a value that stays in this process: with no type to check, it is left as it is."""
        return value if self.kind is Any else self.load(what, value)

    def parse(self, answer: str) -> Any:
        """The JSON in a model's answer, if that fits."""
        fenced = None if answer.lstrip().startswith(("{", "[", '"')) else _FENCE.search(answer)
        text = (fenced[1] if fenced else answer).encode()
        try:
            check_depth("answer", msgspec.json.decode(text))
        except (msgspec.DecodeError, InvalidError, RecursionError) as error:
            raise InvalidError(f"The answer is not usable JSON: {str(error).rstrip('.')}.") from None
        return msgspec.json.decode(_written("answer", self._validate("answer", text)))

    def _validate(self, what: str, data: bytes) -> Any:
        import pydantic

        if self.kind is Any:
            return msgspec.json.decode(data)
        if isinstance(self.kind, Mapping):
            value = msgspec.json.decode(data)
            if flaws := self._checker.flaws(value, MAX_FLAWS):
                raise _misfit(what, ((flaw.absolute_path, flaw.message) for flaw in flaws))
            return value
        try:
            return _adapter(self.kind).validate_json(data)
        except pydantic.ValidationError as error:
            raise _misfit(what, ((each["loc"], each["msg"]) for each in error.errors()[:MAX_FLAWS])) from None

    @cached_property
    def _checker(self) -> Checker:
        try:
            return checker_of(self.kind)
        except InvalidError as error:
            raise TypeError(str(error)) from None  # The fault is not the value's.


ANYTHING = Boundary(Any)


def _adapter(kind: Any) -> Any:
    import pydantic

    try:
        return _remembered(kind)
    except TypeError:  # It is not hashable.
        return pydantic.TypeAdapter(kind)


@lru_cache(maxsize=1024, typed=True)
def _remembered(kind: Any) -> Any:
    import pydantic

    return pydantic.TypeAdapter(kind)


def _written(what: str, value: Any) -> bytes:
    import pydantic_core

    try:
        data = pydantic_core.to_json(value, by_alias=True, inf_nan_mode="null", fallback=msgspec.to_builtins)
        if len(data) > MAX_VALUE_BYTES:
            raise TooLargeError(f"The {what} is {len(data)} bytes, and the limit is {MAX_VALUE_BYTES}.")
        check_depth(what, msgspec.json.decode(data))
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidError(f"The {what} cannot be written as JSON: {str(error)[:MAX_FLAW_CHARACTERS]}.") from None
    return data


def _is_json(text: str) -> bool:
    try:
        check_depth("text", msgspec.json.decode(text))
    except (msgspec.DecodeError, InvalidError, RecursionError, UnicodeError):
        return False
    return True


def _misfit(what: str, flaws: Iterable[tuple[Iterable[object], str]]) -> InvalidError:
    lines = (f"- {'.'.join(map(str, path)) or f'the {what}'}: {text}"[:MAX_FLAW_CHARACTERS] for path, text in flaws)
    return InvalidError("\n".join([f"The {what} does not fit the schema:", *lines]))
