"""The type of an agent's answer, as a JSON Schema."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from threadline.core.values import as_json
from threadline.errors import InvalidError

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def schema_of(output: Any) -> dict[str, Any]:
    """`output` is a JSON Schema already, or a type that pydantic can validate, such as a model or `list[int]`."""
    if isinstance(output, Mapping):
        schema_validator(output)
        return dict(as_json(dict(output)))
    import pydantic

    try:
        if isinstance(output, str):
            raise TypeError("it is a string")
        return pydantic.TypeAdapter(output).json_schema()
    except (pydantic.PydanticUserError, TypeError) as error:
        reason = str(error).splitlines()[0][:200]
        raise InvalidError(f"The output must be a pydantic model, a type or a JSON Schema ({reason}).") from None


def schema_validator(schema: Mapping[str, Any]) -> "Validator":
    """It follows references only within the schema, never to an address."""
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        raise InvalidError(f"The output schema is not valid at {error.json_path}: {error.message[:300]}.") from None
    return kind(schema, registry=referencing.Registry())
