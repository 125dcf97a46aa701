"""A tenant's threads and runs, newest first, from the projector's tables.

Filters have no index of their own, since every run would pay for it. A page instead looks at no more than `MAX_SCAN`
rows in order of time. So its cost has a bound however large the tables grow, and a page of a rare search can be short,
or empty, with more to follow.
"""

import base64
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Struct, structs
from psycopg.sql import SQL

from threadline.core.runs import Status, Totals
from threadline.core.values import check_name
from threadline.errors import InvalidError
from threadline.postgres.tables import Tables

T = TypeVar("T")

DEFAULT_PAGE = 50
MAX_PAGE = 500
MAX_SCAN = 5000
MAX_TEXT = 200
LATEST_TIME = 253_402_300_799
"""The end of the year 9999."""


class Filter(Struct, frozen=True, kw_only=True):
    """All that is given must hold."""

    text: str | None = None
    """Part of an id, an input or an output, in any case."""
    agent: str | None = None
    user: str | None = None
    status: Status | None = None
    since: float | None = None
    until: float | None = None
    """Unix times, for a thread's last event or a run's arrival. `since` is included, and `until` is not."""
    thread: str | None = None
    run: str | None = None
    children: bool = False
    """Include what other runs have started, and the runs that forks have inherited. `thread` implies it."""


EVERYTHING = Filter()


class ThreadSummary(Struct, frozen=True):
    """`status` and `user` are those of the run in progress, or else of the latest. `title` begins the first input."""

    id: str
    agent: str | None
    status: Status | Literal["idle"]
    user: str | None
    title: str | None
    runs: int
    last_event: int
    created_at: float
    updated_at: float
    parent_thread: str | None
    forked_from: str | None
    forked_event: int | None
    usage: Totals


class RunSummary(Struct, frozen=True):
    """The previews are the first 200 characters, as text. `inherited` marks what a fork has from its source."""

    id: str
    thread: str
    agent: str | None
    status: Status
    user: str | None
    input_preview: str | None
    output_preview: str | None
    stop_reason: str | None
    error_code: str | None
    created_at: float
    started_at: float | None
    ended_at: float | None
    parent_thread: str | None
    parent_run: str | None
    inherited: bool
    usage: Totals


class Page(NamedTuple, Generic[T]):
    """Unless `next` is None, pass it as `after` for more."""

    items: list[T]
    next: str | None


class _Listing(NamedTuple):
    """Parts of a query about the rows `x` of `table`. Its `key` is the column `time` and then the `ids`."""

    table: str
    time: str
    ids: tuple[str, ...]
    joins: str
    columns: str
    """The fields of a summary, apart from `usage`."""
    filters: dict[str, str]

    def key(self, each: str = "x.{}") -> str:
        return ", ".join(each.format(column) for column in (self.time, *self.ids))


def _status_of(run: str) -> str:
    # `offset 0` keeps this a look-up by key, where the planner might read the whole table into a hash.
    return f"""
    case when {run}.state in ('queued', 'running') and exists (
        select from {{schema}}.waiting w
        where (w.thread, w.tenant, w.run) = ({run}.thread, {run}.tenant, coalesce({run}.joined, {run}.run)) offset 0
    ) then 'waiting' else coalesce({run}.state, 'idle') end"""


def _text_of(column: str) -> str:
    return column + " #>> array[]::text[]"


def _says(run: str) -> str:
    return " or ".join(
        f"{each} ~ %(text)s" for each in (f"{run}.run", _text_of(f"{run}.input"), _text_of(f"{run}.output"))
    )


_ITS_RUNS = "from {schema}.run_records r where (r.thread, r.tenant) = (x.thread, x.tenant)"
_THREADS = _Listing(
    "threads",
    "updated_at",
    ("thread",),
    f"""left join lateral (
        select tenant, thread, run, state, joined, user_id {_ITS_RUNS}
        order by state = 'running' desc, state = 'queued' desc, queued_at desc, started_event desc limit 1
    ) latest on true""",
    f"""x.thread, x.agent, {_status_of("latest")}, latest.user_id,
    (select left({_text_of("input")}, 200) {_ITS_RUNS} order by queued_at, started_event limit 1),
    (select count(*) {_ITS_RUNS}), x.last_event,
    extract(epoch from x.created_at)::float8, extract(epoch from x.updated_at)::float8,
    (select min(parent_thread) {_ITS_RUNS} and not inherited), x.forked_from, x.forked_event""",
    {
        "text": f"x.thread ~ %(text)s or exists (select {_ITS_RUNS} and ({_says('r')}) offset 0)",
        "user": f"exists (select {_ITS_RUNS} and user_id = %(user)s offset 0)",
        "run": f"exists (select {_ITS_RUNS} and run = %(run)s offset 0)",
        "status": f"{_status_of('latest')} = %(status)s",
        "roots": f"not exists (select {_ITS_RUNS} and parent_thread is not null and not inherited offset 0)",
    },
)
_RUNS = _Listing(
    "run_records",
    "queued_at",
    ("thread", "run"),
    "",
    f"""x.run, x.thread, x.agent, {_status_of("x")}, x.user_id,
    left({_text_of("x.input")}, 200), left({_text_of("x.output")}, 200), x.stop_reason, x.error ->> 'code',
    extract(epoch from x.queued_at)::float8, extract(epoch from x.started_at)::float8,
    extract(epoch from x.ended_at)::float8, x.parent_thread, x.parent_run, x.inherited""",
    {
        "text": f"x.thread ~ %(text)s or {_says('x')}",
        "user": "x.user_id = %(user)s",
        "run": "x.run = %(run)s",
        "status": f"{_status_of('x')} = %(status)s",
        "roots": "x.parent_thread is null and not x.inherited",
    },
)
# A sum that skipped the unknown prices would pass for the whole cost.
_USAGE = """
select array[
    coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0),
    case when count(cost) = count(input_tokens) then coalesce(sum(cost), 0) end,
    coalesce(sum(cache_read_tokens), 0), coalesce(sum(cache_write_tokens), 0)
]"""
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


async def list_threads(
    tables: Tables, tenant: str, where: Filter = EVERYTHING, *, after: str | None = None, limit: int = DEFAULT_PAGE
) -> Page[ThreadSummary]:
    """By last event. A thread that moves to the top between two pages is in neither, and none comes twice."""
    rows, next = await _page(_THREADS, tables, tenant, where, after, limit)
    return Page([ThreadSummary(*row) for row in rows], next)


async def list_runs(
    tables: Tables, tenant: str, where: Filter = EVERYTHING, *, after: str | None = None, limit: int = DEFAULT_PAGE
) -> Page[RunSummary]:
    """By arrival."""
    rows, next = await _page(_RUNS, tables, tenant, where, after, limit)
    return Page([RunSummary(*row) for row in rows], next)


async def find_thread(tables: Tables, tenant: str, thread: str) -> ThreadSummary | None:
    return next(iter((await list_threads(tables, tenant, Filter(thread=thread))).items), None)


async def _page(
    listing: _Listing, tables: Tables, tenant: str, where: Filter, after: str | None, limit: int
) -> tuple[list[list[Any]], str | None]:
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidError(f"`limit` must be from 1 to {MAX_PAGE}.")
    values = _values(where) | {"tenant": tenant, "limit": limit + 1, "scan": MAX_SCAN - 1}
    key, width = listing.key(), 1 + len(listing.ids)
    table, order = f"{{schema}}.{listing.table} x", "order by " + listing.key("x.{} desc")
    indexed = {"thread": "x.thread = %(thread)s", "since": f"x.{listing.time} >= %(since)s"}
    indexed["until"] = f"x.{listing.time} < %(until)s"
    stretch = ["x.tenant = %(tenant)s", f"x.{listing.time} is not null", *_given(indexed, values)]

    def bound(name: str, comparison: str, place: Sequence[Any]) -> None:
        values.update(zip(listing.key(name + "_{}").split(", "), place, strict=True))
        stretch.append(f"({key}) {comparison} ({listing.key(f'%({name}_{{}})s')})")

    if after:
        bound("after", "<", _place(after, width))
    horizon = await tables.read(
        SQL(f"select {key} from {table} {_all(stretch)} {order} offset %(scan)s limit 1"), values
    )
    if horizon:
        bound("horizon", ">=", horizon[0])

    filters = _given(listing.filters | {"agent": "x.agent = %(agent)s"}, values)
    same_ids = " and ".join(f"s.{column} = x.{column}" for column in ("tenant", *listing.ids))
    query = f"""
        select {key}, {listing.columns}, ({_USAGE} from {{schema}}.steps s where {same_ids})
        from {table} {listing.joins} {_all(stretch + filters)} {order} limit %(limit)s"""
    rows = await tables.read(SQL(query), values)
    last = rows[limit - 1][:width] if len(rows) > limit else horizon[0] if horizon else None
    return [[*row[width:-1], _totals(*row[-1])] for row in rows[:limit]], _cursor(last) if last else None


def _values(where: Filter) -> dict[str, Any]:
    values = {name: value for name, value in structs.asdict(where).items() if value not in (None, "")}
    for name in values.keys() & {"agent", "user", "thread", "run"}:
        check_name(name, values[name])
    if where.status and where.status not in get_args(Status):
        raise InvalidError(f"`status` must be one of {', '.join(get_args(Status))}.")
    for name in values.keys() & {"since", "until"}:
        if not 0 <= values[name] <= LATEST_TIME:
            raise InvalidError(f"`{name}` must be a time from 1970 to 9999.")
        values[name] = datetime.fromtimestamp(values[name], UTC)
    if where.text:
        if len(where.text) > MAX_TEXT or _UNSTORABLE.search(where.text):
            raise InvalidError(f"The text to search for must be at most {MAX_TEXT} characters of Unicode, without NUL.")
        values["text"] = "".join(map(_in_any_case, where.text))
    if not (where.children or where.thread):
        values["roots"] = True
    return values


def _in_any_case(character: str) -> str:
    """A pattern, since `ilike` knows only the case of ASCII in a database whose locale is C."""
    forms = sorted({form for form in (character, character.lower(), character.upper()) if len(form) == 1})
    if len(forms) > 1:
        return f"[{''.join(forms)}]"
    return "\\" + character if character in string.punctuation else character


def _given(conditions: dict[str, str], values: dict[str, Any]) -> list[str]:
    return [condition for name, condition in conditions.items() if name in values]


def _all(conditions: list[str]) -> str:
    return "where " + " and ".join(f"({each})" for each in conditions)


def _totals(input: Decimal, output: Decimal, cost: Decimal | None, read: Decimal, written: Decimal) -> Totals:
    return Totals(int(input), int(output), None if cost is None else float(cost), int(read), int(written))


def _cursor(place: Sequence[Any]) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode([place[0].astimezone(UTC), place[1:]])).decode().rstrip("=")


def _place(cursor: str, width: int) -> list[Any]:
    with suppress(ValueError, msgspec.DecodeError):
        time, ids = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=tuple[datetime, list[str]])
        if time.tzinfo is UTC and len(ids) == width - 1 and not _UNSTORABLE.search("".join(ids)):
            return [time, *ids]
    raise InvalidError("`after` must be the `next` of an earlier page.")
