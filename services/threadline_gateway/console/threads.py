"""Finding a thread, and its runs as waterfalls."""

import time
from typing import Any, NamedTuple, cast, get_args
from urllib.parse import urlencode

from litestar import get
from litestar.response.base import ASGIResponse
from msgspec import structs

from threadline.client.telling import told
from threadline.core import events as ev
from threadline.core.runs import Status
from threadline.errors import ErasedError, NotFoundError
from threadline.past.recording import Recording
from threadline.past.spans import Span, spans, total, walk
from threadline.postgres import listings
from threadline.store import Store
from threadline_gateway.console.pages import page
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import flag, path_id, query, whole_number
from threadline_gateway.roles import needs

RUNS_PER_PAGE = 10
MAX_CHILDREN = 100
"""How many threads below a page's runs are read. The others are a click away."""
MAX_ROWS = 400
MIN_BAR = 0.5


class Row(NamedTuple):
    """`left` and `width` are percentages of the run's time."""

    span: Span
    depth: int
    seconds: float
    left: float
    width: float
    child: str | None
    """The thread that this step started, if that is not drawn below it."""


class Waterfall(NamedTuple):
    run: Span
    rows: list[Row]
    omitted: int


@get("/console/threads", opt=needs("read"))
async def list_threads(request: Request) -> ASGIResponse:
    context = context_of(request)
    given = {name: value for name in ("q", "agent", "status", "user", "children") if (value := query(request, name))}
    where = listings.Filter(
        text=given.get("q", "").strip(),
        agent=given.get("agent"),
        user=given.get("user"),
        status=cast(Status | None, given.get("status")),
        children=flag(request, "children"),
    )
    found, next = await listings.list_threads(
        context.tables, context.caller.tenant, where, after=query(request, "after")
    )
    return page(
        request,
        "threads.html",
        threads=found,
        given=given,
        older=next and f"/console/threads?{urlencode(given | {'after': next})}",
        agents=sorted({each.name for each in await context.client.agents()} | {given.get("agent", "")} - {""}),
        statuses=get_args(Status),
    )


@get("/console/threads/{thread:str}", opt=needs("read"))
async def get_thread(request: Request) -> ASGIResponse:
    context = context_of(request)
    recording = await context.client.recording(path_id(request, "thread"))
    runs = spans([passed(recording)])[::-1]
    skip = whole_number("skip", query(request, "skip") or "0")
    if wanted := query(request, "run"):
        if not (shown := [run for run in runs if run.run == wanted]):
            raise NotFoundError(f"The thread {recording.address.thread!r} has no run {wanted!r}.")
    else:
        shown = runs[skip : skip + RUNS_PER_PAGE]
    ids = {run.run for run in shown}
    tree = await _with_children(context.client.store, recording, shown)
    drawn = [run for run in spans(map(passed, tree))[::-1] if run.thread == recording.address.thread and run.run in ids]
    return page(
        request,
        "thread.html",
        **about(recording),
        waterfalls=[_waterfall(recording, run) for run in drawn],
        runs=len(runs),
        usage=total(runs),
        is_going=any(run.end is None for run in runs),
        older=skip + RUNS_PER_PAGE if not wanted and skip + RUNS_PER_PAGE < len(runs) else None,
    )


def passed(recording: Recording) -> Recording:
    """Without what hooks have not passed. It can be read, but not folded."""
    events = (tuple(entry.event for entry in told(commit, held=False)) for commit in recording.commits)
    commits = [structs.replace(commit, events=each) for commit, each in zip(recording.commits, events, strict=True)]
    return Recording(recording.address, commits)


def about(recording: Recording) -> dict[str, Any]:
    """For the heading of a thread's pages."""
    events = [entry.event for entry in recording.entries()]
    return {
        "recording": recording,
        "thread": recording.address.thread,
        "source": events[recording.inherited - 1] if recording.inherited else None,
        "parent": next((each.parent for each in events[recording.inherited :] if isinstance(each, ev.RunQueued)), None),
    }


async def _with_children(store: Store, root: Recording, runs: list[Span]) -> list[Recording]:
    """Breadth first, so that the limit takes the deepest."""
    wanted = {_child(root, span) for _, span in walk(runs)}
    tree, threads = [root], [thread for thread in root.children if thread in wanted]
    for _ in range(MAX_CHILDREN):
        if not threads:
            break
        try:
            child = await store.log.recording(structs.replace(root.address, thread=threads.pop(0)))
        except ErasedError:
            continue
        if child is not None:
            tree.append(child)
            threads += child.children
    return tree


def _child(root: Recording, span: Span) -> str | None:
    if span.kind != "agent" or span.step is None or span.inherited:
        return None
    return structs.replace(root.address, thread=span.thread).child(span.run, span.step)


def _waterfall(root: Recording, run: Span) -> Waterfall:
    now, every = time.time(), list(walk([run]))
    whole = max(max((span.end or run.end or now) for _, span in every) - run.start, 0.001)

    def row(depth: int, span: Span) -> Row:
        seconds = max((span.end or run.end or now) - span.start, 0)
        width = min(max(100 * seconds / whole, MIN_BAR), 100)
        left = min(max(100 * (span.start - run.start) / whole, 0), 100 - width)
        return Row(span, depth, seconds, left, width, None if span.children else _child(root, span))

    return Waterfall(run, [row(*each) for each in every[:MAX_ROWS]], max(len(every) - MAX_ROWS, 0))


ROUTES = (list_threads, get_thread)
