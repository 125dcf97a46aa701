"""A thread's events: a page of JSON, or a stream."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from litestar import get
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp

from threadline.calls import Delta
from threadline.client import Client
from threadline.core.events import Entry, RunCancelled, RunCompleted, RunFailed
from threadline.core.values import MAX_VALUE_BYTES, check_name, encode
from threadline.errors import NotFoundError, ThreadlineError
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import flag, page_size, path_id, query, whole_number
from threadline_gateway.replies import json_reply, problem_of
from threadline_gateway.roles import needs
from threadline_gateway.sse import event_stream, frame

DEFAULT_PAGE = 1000
MAX_PAGE = 10_000


@get("/v1/threads/{thread:str}/events", opt=needs("run", "approve", "read"))
async def get_events(request: Request) -> ASGIApp:
    client, thread, run = context_of(request).client, path_id(request, "thread"), query(request, "run")
    if run is not None:
        check_name("run id", run)
    # A browser that reconnects repeats the address and adds the header, so the header is the newer.
    if last_id := request.headers.get("last-event-id"):
        after = whole_number("Last-Event-ID", last_id)
    else:
        after = whole_number("after", query(request, "after") or "0")
    if held := flag(request, "held"):
        context_of(request).caller.require("admin")
    is_over = run is not None and after > 0 and await _had_ended(client, thread, run, after)

    if "text/event-stream" in request.headers.get("accept", "").lower():
        # 204 is how a server tells an EventSource to stop reconnecting.
        if is_over:
            return ASGIResponse(status_code=204)
        return event_stream(request, _frames(client, thread, after, run, held))
    limit = page_size(request, DEFAULT_PAGE, MAX_PAGE)
    events, next = ([], None) if is_over else await _page(client, thread, after, run, limit, held)
    return json_reply({"events": events, "next": next})


async def _page(
    client: Client, thread: str, after: int, run: str | None, limit: int, held: bool
) -> tuple[list[msgspec.Raw], int | None]:
    page: list[msgspec.Raw] = []
    size = 0
    async with aclosing(client.events(thread, after=after, held=held)) as entries:
        async for entry in entries:
            assert isinstance(entry, Entry)
            if len(page) == limit or size > MAX_VALUE_BYTES:
                return page, entry.id - 1
            page.append(msgspec.Raw(encode(entry.as_dict())))
            size += len(page[-1])
            if _ends(entry, run):
                break
    return page, None


async def _frames(client: Client, thread: str, after: int, run: str | None, held: bool) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(client.events(thread, after=after, follow=True, deltas=True, held=held)) as items:
            async for item in items:
                if isinstance(item, Delta):
                    yield frame({"type": "delta", **msgspec.structs.asdict(item)})
                    continue
                yield frame(item.as_dict(), item.id)
                if _ends(item, run):
                    return
    except ThreadlineError as error:  # The status line has long been sent.
        yield frame({"type": "problem", **msgspec.structs.asdict(problem_of(error))})


async def _had_ended(client: Client, thread: str, run: str, by: int) -> bool:
    with suppress(NotFoundError):
        async with aclosing(client.events(thread)) as entries:
            async for entry in entries:
                assert isinstance(entry, Entry)
                if entry.id > by:
                    break
                if _ends(entry, run):
                    return True
    return False


def _ends(entry: Entry, run: str | None) -> bool:
    return isinstance(entry.event, RunCompleted | RunFailed | RunCancelled) and entry.event.run == run
