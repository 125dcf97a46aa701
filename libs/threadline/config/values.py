"""The kinds of value that several sections share, and how each is read from the text that was written."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator

from threadline.config.yaml_file import Unquoted

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_NUMERIC_PARAM = re.compile(r"temperature|seed|top_[pk]|min_p|\w+_penalty|max_\w*tokens")
# By how the name ends, without its dashes. `eos_token` and `prompt_cache_key` are a model's own.
_CREDENTIAL = re.compile(
    r"key|token|auth|.*(?:secret|password|credentials?|authorization"
    r"|(?:api|access|auth|bearer|secret|session|subscription)(?:key|token))"
)


def typed(value: Any) -> Any:
    """Gives free-form values the types that JSON has."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return {"true": True, "false": False}.get(value.lower(), str(value))


def typed_params(written: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` with the rest of a sentence about them, which quotes no value."""
    params = typed(written)
    if name := next(_credentials_in(params), None):
        raise ValueError(
            f"must not hold {name}, since they are stored in events. "
            "Put a credential in the provider's `api_key` or `default_headers`"
        )
    for name, value in params.items():
        if _NUMERIC_PARAM.fullmatch(str(name)) and value is not None and "${" not in str(value):
            params[name] = number = typed(Unquoted(value.strip())) if isinstance(value, str) else value
            if isinstance(number, bool) or not isinstance(number, int | float) or not abs(number) < math.inf:
                raise ValueError(f"must give {name} as a number, such as 1 or 0.5")
    return dict(params)


def _credentials_in(params: dict[Any, Any], *, is_nested: bool = False) -> Iterator[str]:
    """Further down, a bare `key` may be anything, and a mapping named `password` is most likely its schema."""
    for name, value in params.items():
        plain = re.sub("[-_]", "", str(name).lower())
        if _CREDENTIAL.fullmatch(plain) and not (is_nested and (plain == "key" or not isinstance(value, str))):
            yield str(name)
        elif isinstance(value, dict):
            yield from _credentials_in(value, is_nested=True)


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip()
    except ValueError:
        pass  # Its message quotes the address, which may hold a password.
    raise ValueError("must be an address such as http://127.0.0.1:8080/v1")


def _one_is_a_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _empty_is_text(value: Any) -> Any:
    return "" if value is None else value


def _plugin_entry(value: Any) -> Any:
    if isinstance(value, str):
        return {value: {}}
    if not isinstance(value, dict) or len(value) != 1:
        raise ValueError("must be a plugin's name, or its name and a colon with its options indented below")
    return {name: options or {} for name, options in value.items()}


Text = Annotated[str, BeforeValidator(_empty_is_text)]
Names = Annotated[list[str], BeforeValidator(_one_is_a_list, json_schema_input_type=list[str] | str)]
WebAddress = Annotated[str, AfterValidator(_web_address)]
Params = Annotated[dict[str, Any], AfterValidator(typed_params)]
JsonValue = Annotated[Any, AfterValidator(typed)]
JsonObject = Annotated[dict[str, Any], AfterValidator(typed)]
PluginEntry = Annotated[
    dict[str, JsonObject], BeforeValidator(_plugin_entry, json_schema_input_type=dict[str, JsonObject | None] | str)
]
