"""A thread's state as users' code sees it: an object of the agent's type, whose changes become a patch."""

from typing import Any

import msgspec

from threadline.core.patches import difference
from threadline.core.steps import Patch
from threadline.core.values import check_depth, encode
from threadline.errors import InvalidError

MAX_STATE_BYTES = 256 * 1024
"""It travels with every tool call."""


class StateType:
    """`kind` is a pydantic model or a dataclass with a default for every field. With None, the state is a dict."""

    def __init__(self, kind: Any = None) -> None:
        import pydantic

        self._name = getattr(kind, "__name__", "dict")
        try:
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind or dict[str, pydantic.JsonValue])
        except Exception as error:
            raise InvalidError(f"state must be a pydantic model or a dataclass: {error}") from None
        try:
            self.initial()
        except InvalidError as error:
            raise InvalidError(f"a new thread's state is empty, so each field needs a default. {error}") from None

    def initial(self) -> dict[str, Any]:
        return self._dump(self.load({}))

    def load(self, stored: dict[str, Any]) -> Any:
        import pydantic

        if len(data := encode(stored)) > MAX_STATE_BYTES:
            raise InvalidError(f"The state would be {len(data)} bytes, and the limit is {MAX_STATE_BYTES}.")
        try:
            return self._adapter.validate_json(data, by_name=True)
        except pydantic.ValidationError as error:
            flaws = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
            raise InvalidError(f"The state does not fit {self._name}: {flaws}.") from None

    def changes(self, stored: dict[str, Any], state: Any) -> Patch:
        """Keys that this type does not know are left alone, since other code may need them."""
        before, after = self._dump(self.load(stored)), self._dump(state)
        if encode(before) == encode(after):
            return ()
        after |= {key: value for key, value in stored.items() if key not in before and key not in after}
        check_depth("state", after)
        self.load(after)
        return difference(stored, after)

    def _dump(self, state: Any) -> dict[str, Any]:
        try:
            data = self._adapter.dump_json(state, warnings=False, round_trip=True)
            return msgspec.json.decode(data, type=dict[str, Any])
        except (ValueError, msgspec.DecodeError) as error:
            raise InvalidError(f"The state cannot be written as a JSON object: {error}.") from None
