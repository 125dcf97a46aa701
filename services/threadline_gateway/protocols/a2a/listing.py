"""ListTasks. The tables find the tasks, in order of their last change, and the log describes them."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from psycopg.sql import SQL

from threadline.core.values import MAX_VALUE_BYTES, check_name, encode
from threadline.errors import InvalidError
from threadline.store.registry import BUILT_IN
from threadline_gateway.context import Context
from threadline_gateway.protocols.a2a.tasks import STATES, find_task, task_id, task_of
from threadline_gateway.protocols.jsonrpc import Json, RpcError, pack, unpack

MAX_SCAN = 10_000
"""A listing is of this many of the newest runs of the tenant, or of the context."""

Time = Annotated[datetime, Meta(tz=True)]

_STATUSES = {state: status for status, state in STATES.items()}
_NEVER_REACHED = ("TASK_STATE_REJECTED", "TASK_STATE_AUTH_REQUIRED")
_QUERY = """
with newest as (
    select * from {schema}.run_records where tenant = %(tenant)s and queued_at is not null IN_CONTEXT
    order by queued_at desc limit %(scan)s
), tasks as (
    select r.thread, r.run, date_trunc('milliseconds', coalesce(ended_at, since, started_at, queued_at)) as changed_at,
        case when ended_at is null and since is not null then 'waiting' else state end as status
    from newest r, lateral (
        select max(since) as since from {schema}.waiting w
        where r.ended_at is null and (w.thread, w.tenant, w.run) = (r.thread, r.tenant, coalesce(r.joined, r.run))
    ) asked
    where agent = coalesce(%(agent)s, agent) and agent <> all(%(built_in)s)
        and parent_thread is null and not inherited and options -> 'action' is null
), found as (
    select * from tasks where status = coalesce(%(status)s, status) and changed_at >= coalesce(%(since)s, changed_at)
)
select total, changed_at, thread, run from (select count(*) as total from found) counted left join (
    select * from found where %(at)s::timestamptz is null or (changed_at, thread, run) < (%(at)s, %(thread)s, %(run)s)
    order by changed_at desc, thread desc, run desc limit %(limit)s
) page on true
order by changed_at desc, thread desc, run desc
"""


class Search(Struct, rename="camel"):
    context_id: str = ""
    status: str = "TASK_STATE_UNSPECIFIED"
    page_size: Annotated[int, Meta(ge=1, le=100)] = 50
    page_token: str = ""
    status_timestamp_after: Time | None = None
    include_artifacts: bool = False


async def list_tasks(context: Context, agent: str | None, search: Search) -> Json:
    client, values = context.client, _values(search)
    values |= {"tenant": client.tenant, "agent": agent, "built_in": list(BUILT_IN), "scan": MAX_SCAN}
    await context.tables.catch_up(client.store)
    query = _QUERY.replace("IN_CONTEXT", "and thread = %(context)s" if search.context_id else "")
    rows = await context.tables.read(SQL(query), values)
    places = [row[1:] for row in rows if row[1] is not None]
    tasks: list[Json] = []
    size, next = 0, ""
    for index, (at, thread, id) in enumerate(places):
        if index == search.page_size or size > MAX_VALUE_BYTES:
            next = pack(places[index - 1])
            break
        with suppress(RpcError):  # It has just been erased.
            run = await find_task(client, agent, task_id(thread, id))
            tasks.append(task_of(run, has_artifacts=search.include_artifacts, at=at))
            size += len(encode(tasks[-1]))
    return {"tasks": tasks, "nextPageToken": next, "pageSize": search.page_size, "totalSize": rows[0][0] if rows else 0}


def _values(search: Search) -> Json:
    if search.status not in (*_STATUSES, *_NEVER_REACHED, "TASK_STATE_UNSPECIFIED"):
        raise InvalidError(f"`status` must be one of {', '.join(_STATUSES)}.")
    after = unpack(search.page_token, tuple[Time, str, str]) if search.page_token else (None, None, None)
    if after is None:
        raise InvalidError("`pageToken` is not one that a gateway sent.")
    for name in filter(None, (search.context_id, *after[1:])):
        check_name("context or task", name)
    return dict(zip(("at", "thread", "run"), after, strict=True)) | {
        "context": search.context_id,
        "status": search.status if search.status in _NEVER_REACHED else _STATUSES.get(search.status),
        "since": search.status_timestamp_after,
        "limit": search.page_size + 1,
    }
