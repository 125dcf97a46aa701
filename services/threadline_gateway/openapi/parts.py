"""The pieces from which a route is described."""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Operation(NamedTuple):
    method: str
    path: str
    name: str
    summary: str
    replies: Json
    parameters: tuple[Json, ...] = ()
    body: type | None = None


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def json_of(name: str, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": reference(name)}}}


def parameter(name: str, description: str, place: str = "query", **schema: Any) -> Json:
    return {"name": name, "in": place, "description": description, "required": place == "path", "schema": schema}


def limit(default: int, maximum: int) -> Json:
    return parameter("limit", "The most in one page.", type="integer", minimum=1, maximum=maximum, default=default)
