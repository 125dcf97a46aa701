"""Whether what one agent gives is what another takes, as far as their declared types tell.

Values cross as JSON, so types are compared by their JSON Schemas: two classes with the same fields fit.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from threadline.boundaries import Boundary
from threadline.errors import InvalidError

MAX_DEPTH = 16
MAX_COMPARISONS = 10_000
"""What lies beyond these is taken to fit. Every value is checked as it crosses in any case."""

Schema = Mapping[str, Any]

_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_CONVERTERS = ("'function-before'", "'function-wrap'", "'function-plain'")


def fits(gives: Boundary, takes: Boundary) -> str | None:
    """Why it does not fit, as a clause such as "`id` is missing". None if it does, or if the types do not tell."""
    import pydantic

    if gives.kind is Any or takes.kind is Any or gives.kind == takes.kind:
        return None
    try:
        if isinstance(gives.kind, Mapping):
            given = gives.schema
        else:
            given = pydantic.TypeAdapter(gives.kind).json_schema(mode="serialization")
        if not isinstance(takes.kind, Mapping):
            rules = repr(pydantic.TypeAdapter(takes.kind).core_schema)
            if any(each in rules for each in _CONVERTERS):  # Its own code decides what it accepts.
                return None
        taken = takes.schema
    except (InvalidError, pydantic.PydanticUserError, TypeError):
        return None
    return _Comparison(given, taken).flaw(given, taken, ())


class _Comparison:
    def __init__(self, given: Schema, taken: Schema) -> None:
        self._given, self._taken = given, taken
        self._left = MAX_COMPARISONS

    def flaw(self, given: object, taken: object, path: tuple[str, ...]) -> str | None:
        """Each thing that may be given must be one that is taken."""
        if len(path) > MAX_DEPTH:
            return None
        if isinstance(taken, Mapping) and "allOf" in taken:
            return next(filter(None, (self.flaw(given, each, path) for each in taken["allOf"])), None)
        wanted = list(self._cases(taken, self._taken))
        for case in self._cases(given, self._given):
            flaws = [self._case_flaw(case, each, path) for each in wanted]
            if flaws and all(flaws) and self._left > 0:
                alike = (flaw for flaw, each in zip(flaws, wanted, strict=True) if _type(each) == _type(case))
                needed = " or ".join(dict.fromkeys(map(_in_words, wanted)))
                return next(alike, f"{_place(path)} is {_in_words(case)}, where {needed} is needed")
        return None

    def _cases(self, schema: object, root: Schema, depth: int = 0) -> Iterator[Schema]:
        """Its alternatives, each of one type. An empty one stands for anything."""
        self._left -= 1
        if not isinstance(schema, Mapping) or depth > MAX_DEPTH or self._left <= 0:
            yield {}
        elif "$ref" in schema:
            yield from self._cases(_referred(schema["$ref"], root), root, depth + 1)
        elif "type" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
            for option in options:
                yield from self._cases(option, root, depth + 1)
        elif "const" in schema or "enum" in schema:
            for value in [schema["const"]] if "const" in schema else schema["enum"]:
                yield {"type": _TYPES.get(type(value), "null"), "const": value}
        elif isinstance(schema.get("type"), list):
            yield from ({**schema, "type": each} for each in schema["type"])
        else:
            yield schema

    def _case_flaw(self, given: Schema, taken: Schema, path: tuple[str, ...]) -> str | None:
        self._left -= 1
        types = (_type(given), _type(taken))
        if None in types or self._left <= 0:
            return None
        if types[0] != types[1] and types != ("integer", "number"):
            return "another type"
        if "const" in given and "const" in taken and given["const"] != taken["const"]:
            return f"{_place(path)} may be {given['const']!r:.50}, which is not one of the values taken"
        if types[0] == "object":
            return self._object_flaw(given, taken, path)
        return self._array_flaw(given, taken, path) if types[0] == "array" else None

    def _object_flaw(self, given: Schema, taken: Schema, path: tuple[str, ...]) -> str | None:
        has, wants = given.get("properties", {}), taken.get("properties", {})
        others, others_taken = given.get("additionalProperties"), taken.get("additionalProperties")
        if "properties" in given and others in (None, False) and "patternProperties" not in given:
            required = taken.get("required")
            for name in required if isinstance(required, list) else ():
                if name not in has:
                    return f"{_place((*path, name))} is missing"
        for name, schema in has.items():
            if name not in wants and others_taken is False and "patternProperties" not in taken:
                return f"{_place((*path, name))} is not taken"
            if flaw := self.flaw(schema, wants.get(name, others_taken), (*path, name)):
                return flaw
        return self.flaw(others, others_taken, (*path, "*"))

    def _array_flaw(self, given: Schema, taken: Schema, path: tuple[str, ...]) -> str | None:
        most, least = given.get("maxItems"), given.get("minItems", 0)
        if (most is not None and most < taken.get("minItems", 0)) or least > taken.get("maxItems", least):
            return f"{_place(path)} has the wrong number of items"
        has, wants = given.get("prefixItems", []), taken.get("prefixItems", [])
        for index in range(max(len(has), len(wants))):
            item = has[index] if index < len(has) else given.get("items")
            wanted = wants[index] if index < len(wants) else taken.get("items")
            if flaw := self.flaw(item, wanted, (*path, str(index))):
                return flaw
        return self.flaw(given.get("items"), taken.get("items"), (*path, "*"))


def _referred(reference: object, root: Schema) -> object:
    """Only within the schema, never at an address."""
    import jsonpointer

    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    try:
        return jsonpointer.resolve_pointer(root, reference[1:])
    except jsonpointer.JsonPointerException:
        return None


def _type(schema: Schema) -> str | None:
    kind = schema.get("type")
    return kind if isinstance(kind, str) else None


def _in_words(schema: Schema) -> str:
    return _WORDS.get(_type(schema) or "", "null")


def _place(path: tuple[str, ...]) -> str:
    return f"`{'.'.join(path)}`" if path else "it"
