"""A thread's state as users' code sees it: an object of the agent's type, whose changes become a patch."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from threadline.core.patches import difference, is_same
from threadline.core.steps import Patch
from threadline.core.values import check_depth, encode
from threadline.errors import InvalidError

if TYPE_CHECKING:
    import pydantic

MAX_STATE_BYTES = 256 * 1024
"""It travels with every tool call."""


class StateType:
    """`kind` is a pydantic model or a dataclass with a default for every field.

    Or else the state is a dict, and `kind` is None or what it begins as.
    """

    def __init__(self, kind: Any = None) -> None:
        import pydantic

        given, kind = (dict(kind), None) if isinstance(kind, Mapping) else ({}, kind)
        self._name = getattr(kind, "__name__", "dict")
        self._is_untyped = kind is None
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(
                dict[str, pydantic.JsonValue] if kind is None else kind
            )
        except Exception as error:
            raise InvalidError(f"state must be a pydantic model, a dataclass or a dict: {error}") from None
        if kind is not None and _has_secret(self._adapter):
            raise InvalidError("state is written to the log, so it cannot hold a SecretStr or SecretBytes.")
        try:
            first = given or self.load({})
        except InvalidError as error:
            raise InvalidError(f"a new thread's state is empty, so each field needs a default. {error}") from None
        self.initial = self.dump(first)
        self.check(self.initial)

    def load(self, stored: dict[str, Any]) -> Any:
        """Whatever its size: merged changes can pass the limit together, and code must be able to shrink it."""
        import pydantic

        try:
            return self._adapter.validate_json(encode(stored), by_name=True)
        except pydantic.ValidationError as error:
            flaws = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise InvalidError(f"The state does not fit {self._name}: {flaws}.") from None

    def check(self, stored: dict[str, Any]) -> None:
        check_depth("state", stored)
        if (size := len(encode(stored))) > MAX_STATE_BYTES:
            raise InvalidError(f"The state would be {size} bytes, and the limit is {MAX_STATE_BYTES}.")
        self.load(stored)

    def dump(self, state: Any) -> dict[str, Any]:
        try:
            if self._is_untyped:
                _require_text_keys(state)
            data = self._adapter.dump_json(state, warnings=False, round_trip=True)
            return msgspec.json.decode(data, type=dict[str, Any])
        except Exception as error:
            raise InvalidError(f"The state cannot be written as a JSON object: {error}.") from None


def _has_secret(adapter: "pydantic.TypeAdapter[Any]") -> bool:
    try:
        return b'"format":"password"' in encode(adapter.json_schema())
    except Exception:  # Not every type that can be stored has a schema.
        return False


def _require_text_keys(value: Any) -> None:
    """The key 101 would come back as "101", and the next call would not find it."""
    if isinstance(value, dict) and (others := [key for key in value if not isinstance(key, str)]):
        raise TypeError(f"its keys must be text, and {others[0]!r:.40} is not")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _require_text_keys(each)


class WorkingCopy:
    """The state for one step to change. It costs nothing until `value` is read.

    `kind` is the type that the step's code expects, and `agents` the one that the change must fit as well.
    """

    def __init__(self, stored: dict[str, Any], kind: StateType, agents: StateType | None = None) -> None:
        self._stored = stored
        self._kind = kind
        self._agents = agents
        self._before: dict[str, Any] | None = None

    @cached_property
    def value(self) -> Any:
        value = self._kind.load(self._stored)
        self._before = self._kind.dump(value)
        return value

    def changes(self) -> Patch:
        """Keys that the type does not know are left alone, since other code may need them."""
        if self._before is None or is_same(self._before, after := self._kind.dump(self.value)):
            return ()
        after = _with_unknown(self._stored, self._before, after)
        self._kind.check(after)
        if self._agents not in (None, self._kind):
            self._agents.check(after)
        return difference(self._stored, after)


def _with_unknown(stored: Any, before: Any, after: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(before, dict) and isinstance(after, dict)):
        return stored if isinstance(stored, list) and is_same(before, after) else after
    unknown = {key: value for key, value in stored.items() if key not in before}
    return unknown | {key: _with_unknown(stored.get(key), before.get(key), value) for key, value in after.items()}
