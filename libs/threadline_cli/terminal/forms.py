"""Values typed at a terminal: a JSON object, or a form that is filled in field by field."""

from contextlib import suppress
from typing import Any

import msgspec

from threadline.forms import fields_of, flaws_in
from threadline_cli.terminal.output import as_json, notice, one_line

MAX_LABEL_CHARACTERS = 400

_WORDS = {"y": True, "yes": True, "n": False, "no": False}


def json_object(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f'That is not a JSON object, such as {{"amount": 5}}. {error}.') from None


def labels(schema: dict[str, Any]) -> dict[str, str]:
    """For each field, a line that says what it takes."""
    found = {}
    for name, field in fields_of(schema).items():
        notes = [_takes(field)]
        if "default" in field:
            notes.append(f"default {as_json(field['default'])}")
        elif not _is_required(schema, name):
            notes.append("optional")
        about = f" {field['description']}" if field.get("description") else ""
        found[name] = one_line(f"{name} ({', '.join(notes)}){about}", MAX_LABEL_CHARACTERS)
    return found


def fill_in(schema: dict[str, Any]) -> dict[str, Any]:
    """An empty line takes the default, or leaves out an optional field."""
    form, said = {}, labels(schema)
    for name, field in fields_of(schema).items():
        while name not in form:
            if typed := input(f"{said[name]}: ").strip():
                if flaws := flaws_in(field, value := _value(field, typed)):
                    notice(flaws, "red")
                else:
                    form[name] = value
            elif "default" in field and field["default"] is not None:
                form[name] = field["default"]
            elif not _is_required(schema, name):
                break
    return form


def _is_required(schema: dict[str, Any], name: str) -> bool:
    return isinstance(required := schema.get("required"), list) and name in required


def _takes(field: dict[str, Any]) -> str:
    options = field.get("enum") or field.get("oneOf") or field.get("anyOf")
    if isinstance(options, list):
        named = (each.get("const", each.get("type")) if isinstance(each, dict) else each for each in options)
        return " or ".join(map(str, named))
    if field.get("type") == "array" and isinstance(items := field.get("items"), dict):
        return f"a list, with commas, of {_takes(items)}"
    return "yes or no" if field.get("type") == "boolean" else str(field.get("type", "any value"))


def _value(field: dict[str, Any], typed: str) -> Any:
    kind = field.get("type")
    if kind == "boolean" and typed.lower() in _WORDS:
        return _WORDS[typed.lower()]
    if kind == "array" and not typed.startswith("["):
        return [each.strip() for each in typed.split(",")]
    if kind != "string":
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(typed)
    return typed
