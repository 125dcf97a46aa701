"""A question's JSON Schema as the fields of a form, and the filled-in form as a value."""

from typing import Any, Literal, NamedTuple

from threadline.core.values import as_text, digest, encode
from threadline.forms import fields_of
from threadline_gateway.console.forms import Form

MAX_FIELDS = 50
MAX_CHOICES = 200


class Field(NamedTuple):
    key: str | None
    """None for the one field that holds the whole answer."""
    name: str
    label: str
    help: str
    kind: Literal["text", "number", "choice", "choices", "json"]
    is_required: bool
    default: list[str]
    choices: list[tuple[str, str]]
    """Each value as JSON, with its label."""


def fields_for(schema: dict[str, Any]) -> list[Field]:
    """The schema is a tool's or a server's own, so no part of it is trusted to be well formed."""
    properties, required = fields_of(schema), schema.get("required")
    if not 0 < len(properties) <= MAX_FIELDS:
        return [_field(schema, schema, None, "field", True)]
    # Postgres keeps no order of keys. So a field is named for its key, and the required ones come in their own order.
    first = (
        [key for key in required if isinstance(key, str) and key in properties] if isinstance(required, list) else []
    )
    keys = dict.fromkeys([*first, *properties])
    return [_field(schema, properties[key], key, f"field-{digest(key)[:16]}", key in first) for key in keys]


def answer_in(form: Form, schema: dict[str, Any]) -> Any:
    """A field that is left empty is left out. The client checks the answer against the schema."""
    answer: dict[str | None, Any] = {}
    for field in fields_for(schema):
        if field.kind == "choices":
            value: Any = [
                Form([(field.name, each)]).json(field.name, label=field.label) for each in form.all(field.name)
            ]
        else:
            value = form.text(field.name) if field.kind == "text" else form.json(field.name, label=field.label)
        if form.text(field.name) or (field.is_required and field.kind == "choices"):
            answer[field.key] = value
    return answer.get(None, answer)


def _field(root: dict[str, Any], given: dict[str, Any], key: str | None, name: str, is_required: bool) -> Field:
    schema = _plain(root, given)
    items = _plain(root, schema.get("items")) if schema.get("type") == "array" else {}
    kind: Any
    if choices := _choices(schema):
        kind = "choice"
    elif choices := _choices(items):
        kind = "choices"
    else:
        kind = {"string": "text", "integer": "number", "number": "number"}.get(str(schema.get("type")), "json")
    default = schema.get("default")
    defaults = [] if default is None else default if kind == "choices" and isinstance(default, list) else [default]
    label = given.get("title") or (key or "answer").replace("_", " ").capitalize()
    shown = [as_text(each) if kind == "text" else encode(each).decode() for each in defaults]
    return Field(key, name, as_text(label), as_text(schema.get("description") or ""), kind, is_required, shown, choices)


def _plain(root: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Sees through the two ways in which pydantic wraps a simple type: as optional, and as a reference."""
    if not isinstance(schema, dict):
        return {}
    if isinstance(options := schema.get("anyOf"), list):
        real = [each for each in options if each != {"type": "null"}]
        schema = real[0] | schema if len(real) == 1 and isinstance(real[0], dict) else schema
    definitions = root.get("$defs")
    named = definitions.get(str(schema.get("$ref")).removeprefix("#/$defs/")) if isinstance(definitions, dict) else None
    return named | schema if isinstance(named, dict) else dict(schema)


def _choices(schema: dict[str, Any]) -> list[tuple[str, str]]:
    options = schema.get("oneOf") or schema.get("anyOf")
    pairs: list[tuple[Any, Any]] = []
    if isinstance(values := schema.get("enum"), list):
        pairs = [(value, value) for value in values]
    elif schema.get("type") == "boolean":
        pairs = [(True, "Yes"), (False, "No")]
    elif isinstance(options, list) and all(isinstance(each, dict) and "const" in each for each in options):
        pairs = [(each["const"], each.get("title", each["const"])) for each in options]
    return [(encode(value).decode(), as_text(label)) for value, label in pairs] if len(pairs) <= MAX_CHOICES else []
