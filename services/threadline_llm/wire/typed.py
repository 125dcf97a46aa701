"""Asking for an answer that fits a JSON Schema. The agent service validates it either way."""

from typing import Any

from threadline.core.messages import Prompt
from threadline.core.values import as_text
from threadline_llm.presets import Schemas
from threadline_llm.wire.params import Json

# Within what both OpenAI and Anthropic will compile. They also end the expansion of a recursive schema.
MAX_NODES = 500
MAX_DEPTH = 10
MAX_UNIONS = 16

_NOTES = frozenset({"title", "default", "examples", "$schema", "$defs", "definitions"})
_KEYWORDS = frozenset(
    {"type", "description", "enum", "const", "anyOf", "items", "properties", "required", "additionalProperties"}
)


def ask(prompt: Prompt, support: Schemas) -> tuple[str, Json | None]:
    """The instruction to send, and the schema for the provider to enforce, if it can."""
    schema = prompt.output_schema
    if schema is None:
        return prompt.instruction, None
    strict = _strict(schema) if support == "always" or (support == "without_tools" and not prompt.tools) else None
    # Other providers may constrain the tokens without showing the model the schema, or ignore it.
    if strict and support == "always":
        return prompt.instruction, strict
    wish = f"Your final answer must be only JSON, with no other text, that fits this JSON Schema:\n{as_text(schema)}"
    return f"{prompt.instruction}\n\n{wish}".lstrip(), strict


class _NotStrictError(Exception):
    """The schema says something that a strict mode cannot."""


def _strict(schema: Json) -> Json | None:
    try:
        strict = _Narrowing(schema).of(schema, 0)
    except (_NotStrictError, LookupError, TypeError, AttributeError):  # The last three: it is oddly formed.
        return None
    return strict if strict.get("type") == "object" and "anyOf" not in strict else None


class _Narrowing:
    """Closes objects and expands references. Whatever fits the result fits the original."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0
        self._unions = 0

    def of(self, schema: Json, depth: int) -> Json:
        self._nodes += 1
        self._unions += "anyOf" in schema or isinstance(schema.get("type"), list)
        if self._nodes > MAX_NODES or depth > MAX_DEPTH or self._unions > MAX_UNIONS:
            raise _NotStrictError
        node = {key: value for key, value in schema.items() if key not in _NOTES}
        if reference := node.pop("$ref", None):
            if node.keys() - {"description"}:
                raise _NotStrictError
            return self.of(self._look_up(reference) | node, depth + 1)
        if node.keys() - _KEYWORDS or not node.keys() & {"type", "anyOf"}:
            raise _NotStrictError
        if "anyOf" in node:
            node["anyOf"] = [self.of(option, depth + 1) for option in node["anyOf"]]
        if "array" in node.get("type", ()):
            node["items"] = self.of(node["items"], depth + 1)
        if "object" in node.get("type", ()):
            properties = {name: self.of(each, depth + 1) for name, each in node["properties"].items()}
            # Strict modes require every property. That is harmless only where the model can answer null.
            optional = properties.keys() ^ set(node.get("required", ()))
            if node.get("additionalProperties") or not all(_is_nullable(properties[name]) for name in optional):
                raise _NotStrictError
            node.update(properties=properties, required=list(properties), additionalProperties=False)
        return node

    def _look_up(self, reference: str) -> Json:
        start, *path = reference.split("/")
        if start != "#":
            raise _NotStrictError
        found: Any = self._root
        for name in path:
            found = found[name]
        return {**found}


def _is_nullable(schema: Json) -> bool:
    return any("null" in option.get("type", ()) for option in schema.get("anyOf", [schema]))
