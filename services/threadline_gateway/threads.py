"""Finding threads and runs, reading a conversation, and forking or exporting a thread."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar, cast

from litestar import get, post
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp
from msgspec import Meta, Struct

from threadline.core.messages import Message
from threadline.core.runs import Status
from threadline.core.values import MAX_VALUE_BYTES, encode
from threadline.errors import NotFoundError
from threadline.postgres import listings
from threadline.postgres.listings import Filter, Page, RunSummary, ThreadSummary
from threadline_gateway.context import Request, context_of
from threadline_gateway.downloads import download
from threadline_gateway.incoming import (
    MAX_WAIT_SECONDS,
    flag,
    json_body,
    moment,
    page_size,
    path_id,
    query,
    whole_number,
)
from threadline_gateway.replies import json_reply
from threadline_gateway.roles import needs
from threadline_gateway.runs import wait_for

T = TypeVar("T")

DEFAULT_MESSAGES = 100
MAX_MESSAGES = 1000


class ThreadPage(Struct):
    """The latest to have an event come first. Unless `next` is null, pass it as `after`, even if the page is empty."""

    threads: list[ThreadSummary]
    next: str | None


class RunPage(Struct):
    """Newest first. Unless `next` is null, pass it as `after`, even if the page is empty."""

    runs: list[RunSummary]
    next: str | None


class HistoryPage(Struct):
    """Oldest first. Unless `next` is null, pass it as `after` for more."""

    messages: list[Message]
    total: int
    next: int | None


class NewFork(Struct, forbid_unknown_fields=True):
    """It begins after the event `at`, at a `checkpoint`, or else at the end. The body may be left out."""

    at: Annotated[int, Meta(ge=0)] | None = None
    checkpoint: str | None = None
    to: str | None = None
    message: Any = None
    result: Any = None
    state: dict[str, Any] | None = None
    allow_effects: bool = False
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] | None = None


@get("/v1/threads", opt=needs("read"))
async def list_threads(request: Request) -> ASGIResponse:
    return json_reply(ThreadPage(*await _listed(request, listings.list_threads)))


@get("/v1/runs", opt=needs("read"))
async def list_runs(request: Request) -> ASGIResponse:
    return json_reply(RunPage(*await _listed(request, listings.list_runs)))


@get("/v1/threads/{thread:str}", opt=needs("run", "approve", "read"))
async def get_thread(request: Request) -> ASGIResponse:
    context, thread = context_of(request), path_id(request, "thread")
    await context.tables.catch_up(context.client.store)
    return json_reply(await _summary(request, thread))


@get("/v1/threads/{thread:str}/runs", opt=needs("run", "approve", "read"))
async def list_runs_of_thread(request: Request) -> ASGIResponse:
    page = await _listed(request, listings.list_runs, thread := path_id(request, "thread"))
    if not page.items:
        await _summary(request, thread)
    return json_reply(RunPage(*page))


@get("/v1/threads/{thread:str}/history", opt=needs("run", "approve", "read"))
async def get_history(request: Request) -> ASGIResponse:
    client, thread = context_of(request).client, path_id(request, "thread")
    first = end = whole_number("after", query(request, "after") or "0")
    limit, size = page_size(request, DEFAULT_MESSAGES, MAX_MESSAGES), 0
    if (given := query(request, "at")) is None:
        history = await client.history(thread)
    else:
        at = whole_number("at", given)
        history = (await client.recording(thread)).at(at).history
    while end < min(len(history), first + limit) and size <= MAX_VALUE_BYTES:
        size += len(encode(history[end]))
        end += 1
    return json_reply(HistoryPage(history[first:end], len(history), end if end < len(history) else None))


@post("/v1/threads/{thread:str}/forks", opt=needs("admin"))
async def fork_thread(request: Request) -> ASGIResponse:
    thread, new = path_id(request, "thread"), await json_body(request, NewFork, is_optional=True)
    run = await context_of(request).client.fork(
        thread,
        new.at,
        checkpoint=new.checkpoint,
        to=new.to,
        message=new.message,
        result=new.result,
        state=new.state,
        allow_effects=new.allow_effects,
        wait=0,
    )
    return json_reply(await wait_for(request, run.thread, run.id, new.wait) if new.wait else run)


@get("/v1/threads/{thread:str}/export", opt=needs("admin"))
async def export_thread(request: Request) -> ASGIApp:
    lines = context_of(request).client.export(path_id(request, "thread"))
    return await download(request, lines, {"content-disposition": "attachment"})


async def _listed(request: Request, listing: Callable[..., Awaitable[Page[T]]], thread: str | None = None) -> Page[T]:
    context, limit = context_of(request), page_size(request, listings.DEFAULT_PAGE, listings.MAX_PAGE)
    where = Filter(
        text=query(request, "q"),
        agent=query(request, "agent"),
        user=query(request, "user"),
        status=cast(Status | None, query(request, "status")),  # The listing checks it.
        since=moment(request, "since"),
        until=moment(request, "until"),
        thread=thread,
        children=flag(request, "children"),
    )
    await context.tables.catch_up(context.client.store)
    return await listing(context.tables, context.caller.tenant, where, after=query(request, "after"), limit=limit)


async def _summary(request: Request, thread: str) -> ThreadSummary:
    context = context_of(request)
    if (summary := await listings.find_thread(context.tables, context.caller.tenant, thread)) is None:
        raise NotFoundError(f"There is no thread {thread!r}.")
    return summary


ROUTES = (list_threads, list_runs, get_thread, list_runs_of_thread, get_history, fork_thread, export_thread)
