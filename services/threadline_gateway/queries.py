"""Refuses a query parameter that a REST route does not take. A filter that was ignored would give too much."""

from litestar.handlers import BaseRouteHandler

from threadline.errors import InvalidError
from threadline_gateway.context import Connection
from threadline_gateway.openapi import OPERATIONS

_TAKEN = {
    (operation.method, operation.path): [each["name"] for each in operation.parameters if each["in"] == "query"]
    for operation in OPERATIONS
    if operation.path.startswith("/v1/")
}


async def refuse_unknown_parameters(connection: Connection, _: BaseRouteHandler) -> None:
    scope = connection.scope
    taken = _TAKEN.get((str(scope.get("method")), scope["path_template"]))
    if taken is not None and scope["query_string"] and (unknown := connection.query_params.keys() - taken):
        raise InvalidError(
            f"This route has no query parameter {min(unknown)[:100]!r}. It has {', '.join(taken) or 'none'}."
        )
