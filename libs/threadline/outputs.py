"""The type of an agent's answer, as a JSON Schema."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from threadline.core.values import as_json, check_depth, encode
from threadline.errors import InvalidError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_SCHEMA_BYTES = 64 * 1024
"""Checking a schema holds up its process, for a time that grows with its size."""


def schema_of(output: Any, what: str = "output") -> dict[str, Any]:
    """`output` is a JSON Schema already, or a type that pydantic can validate, such as a model or `list[int]`."""
    if isinstance(output, Mapping):
        schema_validator(output, what)
        return dict(as_json(dict(output)))
    import pydantic

    try:
        if isinstance(output, str):
            raise TypeError("it is a string")
        return pydantic.TypeAdapter(output).json_schema()
    except (pydantic.PydanticUserError, TypeError) as error:
        reason = str(error).splitlines()[0][:200]
        raise InvalidError(f"The {what} must be a pydantic model, a type or a JSON Schema ({reason}).") from None


def schema_validator(schema: Mapping[str, Any], what: str = "output") -> "Validator":
    import jsonschema

    check_depth(f"{what} schema", schema)
    try:
        if len(encode(schema)) > MAX_SCHEMA_BYTES:
            raise ValueError(f"it is over the limit of {MAX_SCHEMA_BYTES} bytes")
        _dialect_of(schema).check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        raise InvalidError(f"The {what} schema is not valid at {error.json_path}: {error.message[:300]}.") from None
    except Exception as error:  # jsonschema trips over some, such as a `$schema` that is no string.
        raise InvalidError(f"The {what} schema is not valid: {str(error)[:300]}.") from None
    return linear_validator(schema)


def linear_validator(schema: Mapping[str, Any]) -> "Validator":
    """For a schema that has not been checked. It follows references only within the schema, never to an address."""
    import referencing

    validator: Validator = _linear(_dialect_of(schema))(dict(schema), registry=referencing.Registry())
    return validator


def _dialect_of(schema: Mapping[str, Any]) -> Any:
    import jsonschema

    return jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)


@cache
def _linear(dialect: Any) -> Any:
    import jsonschema

    linear = jsonschema.validators.extend(dialect, {"pattern": _check_pattern})  # type: ignore[no-untyped-call]
    descend = linear.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        """A part with a `$schema` of its own, as the root often has, would switch back to the stock validator."""
        if isinstance(part := changes.get("schema", self.schema), dict) and "$schema" in part:
            changes["schema"] = {key: value for key, value in part.items() if key != "$schema"}
        return descend(self, **changes)

    linear.evolve = evolve
    return linear


def _check_pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[Exception]:
    """With pydantic's engine, which takes linear time. Python's can take for ever, on the worker's event loop."""
    import jsonschema
    import pydantic_core

    matcher = pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern=pattern))
    if isinstance(value, str) and not matcher.isinstance_python(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")
