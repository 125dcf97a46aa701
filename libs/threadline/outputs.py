"""The type of an agent's answer, as a JSON Schema."""

from collections.abc import Mapping
from typing import Any

from threadline.core.values import as_json, check_depth, encode
from threadline.errors import InvalidError
from threadline.schema_checks import Checker, dialect_of

MAX_SCHEMA_BYTES = 64 * 1024
"""Checking a schema holds up its process, for a time that grows with its size."""

_NOTES = ("title", "description", "default", "examples")


def schema_of(output: Any, what: str = "output") -> dict[str, Any]:
    """`output` is a JSON Schema already, or a type that pydantic can validate, such as a model or `list[int]`."""
    if isinstance(output, Mapping):
        checker_of(output, what)
        _require_a_keyword(output, what)
        return dict(as_json(dict(output)))
    import pydantic

    try:
        if isinstance(output, str):
            raise TypeError("it is a string")
        return pydantic.TypeAdapter(output).json_schema()
    except (pydantic.PydanticUserError, TypeError) as error:
        reason = str(error).splitlines()[0][:200]
        raise InvalidError(f"The {what} must be a pydantic model, a type or a JSON Schema ({reason}).") from None


def _require_a_keyword(schema: Mapping[str, Any], what: str) -> None:
    """`{"room": "integer"}` is a valid schema, which anything fits."""
    strangers = [key for key in schema if key not in _NOTES and not key.startswith(("$", "x-"))]
    if strangers and not schema.keys() & dialect_of(schema).VALIDATORS.keys():
        raise InvalidError(
            f"The {what} schema checks nothing: {strangers[0]!r:.40} is not a keyword of JSON Schema. "
            'Write {"type": "object", "properties": {...}}.'
        )


def checker_of(schema: Mapping[str, Any], what: str = "output") -> Checker:
    import jsonschema

    check_depth(f"{what} schema", schema)
    try:
        if len(encode(schema)) > MAX_SCHEMA_BYTES:
            raise ValueError(f"it is over the limit of {MAX_SCHEMA_BYTES} bytes")
        dialect_of(schema).check_schema(dict(schema))
        return Checker(schema)
    except jsonschema.SchemaError as error:
        raise InvalidError(f"The {what} schema is not valid at {error.json_path}: {error.message[:300]}.") from None
    except Exception as error:  # jsonschema trips over some, such as a `$schema` that is no string.
        raise InvalidError(f"The {what} schema is not valid: {str(error)[:300]}.") from None
