"""Everything that waits for a person. It comes from Postgres, yet is never older than the request."""

import asyncio
import re

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import Struct

from threadline.core.runs import Waiting
from threadline.errors import InvalidError, UnavailableError
from threadline.store import Store
from threadline_gateway.context import Context, Request, context_of
from threadline_gateway.incoming import page_size, query
from threadline_gateway.replies import json_reply

DEFAULT_PAGE = 100
MAX_PAGE = 1000
CATCH_UP_SECONDS = 3.0
POLL_SECONDS = 0.025

_CURSOR = re.compile(r"([0-9]{1,11}\.[0-9]{6})_([^\x00]{1,256})")


class WaitingPage(Struct):
    """Oldest first. Unless `next` is null, pass it as `after` for more."""

    waiting: list[Waiting]
    next: str | None


@get("/v1/waiting")
async def list_waiting(request: Request) -> ASGIResponse:
    context = context_of(request)
    after, limit = _position(query(request, "after")), page_size(request, DEFAULT_PAGE, MAX_PAGE)
    await _await_projector(context)
    items, has_more = await context.tables.waiting(context.client.tenant, after, limit)
    return json_reply(WaitingPage(items, f"{items[-1].since:.6f}_{items[-1].id}" if has_more else None))


async def end_of_log(store: Store) -> int:
    last = await store.bus.last(store.subjects.LOG, store.subjects.every_log)
    return last.sequence if last else 0


def _position(cursor: str | None) -> tuple[float, str]:
    if not cursor:
        return 0.0, ""
    if found := _CURSOR.fullmatch(cursor):
        return float(found[1]), found[2]
    raise InvalidError("`after` must be the `next` of an earlier page.")


async def _await_projector(context: Context) -> None:
    end = await end_of_log(context.client.store)
    loop = asyncio.get_running_loop()
    deadline = loop.time() + CATCH_UP_SECONDS
    while True:
        progress = await context.tables.progress()
        if progress.halted:
            raise UnavailableError(f"The projector has halted. {progress.halted}")
        if progress.sequence >= end:
            return
        if loop.time() > deadline:
            raise UnavailableError(
                f"The projector is {end - progress.sequence} commits behind, so the list would be out of date. "
                "Check that it is running, and try again."
            )
        await asyncio.sleep(POLL_SECONDS)
