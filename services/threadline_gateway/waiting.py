"""Everything that waits for a person. It comes from Postgres, yet is never older than the request."""

import re

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline.core.runs import Waiting
from threadline.errors import InvalidError
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import page_size, query
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import needs

DEFAULT_PAGE = 100
MAX_PAGE = 1000

_CURSOR = re.compile(r"([0-9]{1,11}\.[0-9]{6})_([^\x00]{1,256})")


class WaitingPage(Struct):
    """Oldest first. Unless `next` is null, pass it as `after` for more."""

    waiting: list[Waiting]
    next: str | None


@get("/v1/waiting", opt=needs("approve", "read"))
async def list_waiting(request: Request) -> ASGIResponse:
    context = context_of(request)
    after, limit = position_of(query(request, "after")), page_size(request, DEFAULT_PAGE, MAX_PAGE)
    await context.tables.catch_up(context.client.store)
    items, has_more = await context.tables.waiting(context.client.tenant, after, limit)
    return json_reply(WaitingPage(items, cursor_after(items[-1]) if has_more else None))


def cursor_after(item: Waiting) -> str:
    return f"{item.since:.6f}_{item.id}"


def position_of(cursor: str | None) -> tuple[float, str]:
    if not cursor:
        return 0.0, ""
    if found := _CURSOR.fullmatch(cursor):
        return float(found[1]), found[2]
    raise InvalidError("`after` must be the `next` of an earlier page.")
