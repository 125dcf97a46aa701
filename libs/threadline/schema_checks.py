"""Checks a value against a JSON Schema in bounded time. The schema may be a stranger's, and the loop is shared."""

from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from threadline.core.values import encode

if TYPE_CHECKING:
    from jsonschema import ValidationError

MAX_STEPS = 100_000
"""Parts of the schema that one check may visit, or one for each byte of the value if that is more.

A few references, each used twice by the one before, would otherwise take years.
"""

_STEPS: ContextVar[Iterator[int]] = ContextVar("steps")


class Checker:
    """It follows references only within the schema, never to an address. What it cannot check, it raises."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        import referencing

        text = encode(schema)
        if b'"patternProperties":' in text and b'"unevaluatedProperties":' in text:
            raise ValueError("`patternProperties` cannot go with `unevaluatedProperties`. Use `additionalProperties`")
        self._validator = _bounded(dialect_of(schema))(dict(schema), registry=referencing.Registry())

    def flaws(self, value: Any, most: int) -> list["ValidationError"]:
        token = _STEPS.set(iter(range(max(MAX_STEPS, len(encode(value))))))
        try:
            return list(islice(self._validator.iter_errors(value), most))
        finally:
            _STEPS.reset(token)


def dialect_of(schema: Mapping[str, Any]) -> Any:
    import jsonschema

    return jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)


@cache
def _bounded(dialect: Any) -> Any:
    import jsonschema

    keywords = {
        "pattern": _check_pattern,
        "patternProperties": _check_patterned,
        "additionalProperties": partial(_check_others, dialect.VALIDATORS["additionalProperties"]),
    }
    bounded = jsonschema.validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    descend = bounded.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        if next(_STEPS.get(), None) is None:
            raise ValueError(f"the schema takes over {MAX_STEPS:,} steps to check")
        # A part with a `$schema` of its own, as the root often has, would switch back to the stock validator.
        if isinstance(part := changes.get("schema", self.schema), dict) and "$schema" in part:
            changes["schema"] = {key: value for key, value in part.items() if key != "$schema"}
        return descend(self, **changes)

    bounded.evolve = evolve
    return bounded


@lru_cache(256)
def _matcher(pattern: str) -> Callable[[str], bool]:
    """Pydantic's engine takes linear time, where Python's can take for ever."""
    import pydantic_core

    return pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern=pattern)).isinstance_python


def _check_pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[Exception]:
    import jsonschema

    matches = _matcher(pattern)
    if isinstance(value, str) and not matches(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _check_patterned(validator: Any, parts: dict[str, Any], value: object, _schema: object) -> Iterator[Exception]:
    if isinstance(value, dict):
        for pattern, part in parts.items():
            for key in filter(_matcher(pattern), value):
                yield from validator.descend(value[key], part, path=key, schema_path=pattern)


def _check_others(stock: Any, validator: Any, part: Any, value: object, schema: dict[str, Any]) -> Any:
    if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
        matched = {key: True for pattern in patterns for key in filter(_matcher(pattern), value)}
        schema = {"properties": {**schema.get("properties", {}), **matched}}
    return stock(validator, part, value, schema)
