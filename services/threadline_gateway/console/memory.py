"""The pages that browse, search, add and forget memories."""

import asyncio
from typing import Any
from urllib.parse import urlencode

from litestar import get, post
from litestar.response.base import ASGIResponse
from psycopg import sql

from threadline.core.values import check_name
from threadline.errors import InvalidError, UnavailableError
from threadline.memory.memories import Memories
from threadline.memory.options import SCOPE_KINDS
from threadline.presence import service_is_up
from threadline_gateway.console.forms import read_form
from threadline_gateway.console.pages import page, redirect
from threadline_gateway.context import Context, Request, context_of
from threadline_gateway.incoming import query
from threadline_gateway.roles import needs

PAGE = 50
RESULTS = 20
READ_SECONDS = 4.0
"""A client would try for longer, to outlast a restart. A person would rather be told."""

_SCOPES = sql.SQL("""
select owner, size from {schema}.memory_scopes
where tenant = %(tenant)s and kind = %(kind)s and owner > %(after)s and size > 0
order by owner limit %(limit)s
""")


@get("/console/memory", opt=needs("read"))
async def show_memory(request: Request) -> ASGIResponse:
    context, kind = context_of(request), _kind(query(request, "kind") or "user")
    owner, after, wanted = query(request, "owner"), query(request, "after"), (query(request, "q") or "").strip()
    if after:
        check_name("value of `after`", after)
    values: dict[str, Any] = {"kind": kind, "after": after, "rows": [], "next": None, "note": None, "problem": None}
    try:
        values |= await (_entries(context, kind, owner, after, wanted) if owner else _scopes(context, kind, after))
    except UnavailableError as error:
        values["problem"] = str(error)
    return page(request, "memories.html" if owner else "memory.html", owner=owner, wanted=wanted, **values)


@post("/console/memory/remember", opt=needs("admin"))
async def remember(request: Request) -> ASGIResponse:
    form = await read_form(request)
    kind, owner, key, text = (
        _kind(form.text("kind")),
        form.required("owner"),
        form.required("key"),
        form.required("value"),
    )
    value = form.json("value") if form.text("format") == "json" else text
    await _memories(context_of(request), kind, owner).remember(key, value, ttl=form.json("ttl", float, "lifetime"))
    return _back(kind, owner)


@post("/console/memory/forget", opt=needs("admin"))
async def forget(request: Request) -> ASGIResponse:
    form = await read_form(request)
    kind, owner = _kind(form.text("kind")), form.required("owner")
    await _memories(context_of(request), kind, owner).forget(form.text("key"))
    return _back(kind, owner, q=form.text("q"), after=form.text("after"))


ROUTES = (show_memory, remember, forget)


def _kind(kind: str) -> str:
    if kind not in SCOPE_KINDS:
        raise InvalidError(f"A memory's scope is one of: {', '.join(SCOPE_KINDS)}.")
    return kind


def _memories(context: Context, kind: str, owner: str) -> Memories:
    return context.client.memory(**{kind: owner})


def _back(kind: str, owner: str, **place: str) -> ASGIResponse:
    fields = {"kind": kind, "owner": owner} | {name: value for name, value in place.items() if value}
    return redirect(f"/console/memory?{urlencode(fields)}")


async def _scopes(context: Context, kind: str, after: str | None) -> dict[str, Any]:
    parameters = {"tenant": context.caller.tenant, "kind": kind, "after": after or "", "limit": PAGE + 1}
    rows = await context.tables.read(_SCOPES, parameters)
    return {"rows": rows[:PAGE], "next": rows[PAGE - 1][0] if len(rows) > PAGE else None}


async def _entries(context: Context, kind: str, owner: str, after: str | None, wanted: str) -> dict[str, Any]:
    memories = _memories(context, kind, owner)
    if not await service_is_up(context.client.store, "memory"):
        raise UnavailableError("The memory service is not running. `threadline status` shows what is.")
    try:
        async with asyncio.timeout(READ_SECONDS):
            if wanted:
                matches = await memories.search(wanted, limit=RESULTS)
                return {"rows": matches.memories, "note": matches.note}
            listed = await memories.list(after=after or None, limit=PAGE)
            return {"rows": listed.memories, "next": listed.next}
    except TimeoutError:
        raise UnavailableError("The memory service does not answer. It may be waiting for Postgres.") from None
