"""threadline.yaml's JSON Schema, for editors."""

from typing import Any

from threadline.config.sections import ConfigFile
from threadline_cli.schemas.messages import DIALECT

# The loader takes a number in quotes or as ${VARIABLE}, text that YAML would call a number, and anything left empty.
_ALSO = {
    "string": ["number", "boolean", "null"],
    "integer": ["string", "null"],
    "number": ["string", "null"],
    "boolean": ["string", "null"],
    "array": ["null"],
    "object": ["null"],
}


def config_schema() -> dict[str, Any]:
    return {"$schema": DIALECT, **_lenient(ConfigFile.model_json_schema()), "title": "threadline.yaml"}


def _lenient(node: Any) -> Any:
    if isinstance(node, list):
        return [_lenient(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: [value, *_ALSO[value]] if key == "type" and isinstance(value, str) and value in _ALSO else _lenient(value)
        for key, value in node.items()
    }
