"""What a tenant's runs did in a period, from the tables.

A run counts when it ends, and spending when the model answers. Any spending in the period is that of a run which
ended in it or still goes on, so one index finds both, and steps need none.
"""

import asyncio
import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from psycopg import sql

from threadline.errors import UnavailableError
from threadline.postgres.tables import Tables
from threadline.store.registry import BUILT_IN

MAX_RUNS = 20_000
"""Of those that have ended, and as many that have not."""
FEWER_RUNS = 2_000
"""If Postgres is too busy to read so many in time, which is when an operator wants figures most."""
MAX_FAILURES = 8


class Period(NamedTuple):
    label: str
    buckets: int
    bucket_seconds: int
    marks: tuple[str, ...]
    """Evenly spaced along the time axis."""


PERIODS = {
    "1h": Period("hour", 30, 120, ("-60 min", "-40 min", "-20 min", "now")),
    "6h": Period("6 hours", 36, 600, ("-6 h", "-4 h", "-2 h", "now")),
    "24h": Period("24 hours", 24, 3600, ("-24 h", "-18 h", "-12 h", "-6 h", "now")),
    "7d": Period("7 days", 28, 21600, ("-7 d", "", "-5 d", "", "-3 d", "", "-1 d", "now")),
    "30d": Period("30 days", 30, 86400, ("-30 d", "-20 d", "-10 d", "now")),
}

_MINE = "tenant = %(tenant)s and not inherited and agent <> all(%(built_in)s) /* agent */"
_ENDED = f"""
select * from {{schema}}.run_records where {_MINE} and ended_at >= to_timestamp(%(since)s)
order by ended_at desc limit %(limit)s
"""
_OPEN = f"select * from {{schema}}.run_records where {_MINE} and ended_at is null limit %(limit)s"
_BUCKET = "least(floor((date_part('epoch', {}) - %(since)s) / %(bucket_seconds)s)::int, %(buckets)s - 1) as bucket"
_GROUPS = "group by grouping sets ((bucket), (agent), ())"

# Each of these gives a bucket, an agent or neither, and then some of the fields of `Tally`.
_OUTCOMES = f"""
select bucket, agent, count(*) filter (where state = 'completed'), count(*) filter (where state = 'failed'),
    count(*) filter (where state = 'cancelled'),
    percentile_cont(0.5) within group (order by seconds), percentile_cont(0.95) within group (order by seconds),
    min(ended_at)
from (
    select agent, state, ended_at, {_BUCKET.format("ended_at")},
        case state when 'completed' then date_part('epoch', ended_at - queued_at) end as seconds
    from ({_ENDED}) r
) ended
{_GROUPS}
"""
_SPENDING = f"""
select bucket, agent, least(sum(input_tokens), 1e30)::float8, least(sum(output_tokens), 1e30)::float8,
    least(coalesce(sum(cost), 0), 1e30)::float8, count(*) - count(cost)
from (
    select agent, s.*, {_BUCKET.format("s.at")}
    from (({_ENDED}) union all ({_OPEN})) r
    cross join lateral (
        select input_tokens, output_tokens, cost, coalesce(ended_at, started_at) as at from {{schema}}.steps
        -- What a child spent is in its own rows too.
        where (thread, tenant, run) = (r.thread, r.tenant, r.run) and input_tokens is not null and kind <> 'agent'
        offset 0 -- Keeps this a look-up by key, however many steps other tenants have.
    ) s
    where s.at >= to_timestamp(%(since)s)
) spent
{_GROUPS} having count(*) > 0
"""
_UNDER_WAY = f"""
select null, agent, count(*) filter (where state = 'queued' and since is null),
    count(*) filter (where state <> 'queued' and since is null), count(since), min(since)
from ({_OPEN}) r
cross join lateral (
    select min(since) as since from {{schema}}.waiting
    where (thread, tenant, run) = (r.thread, r.tenant, coalesce(r.joined, r.run))
) w
group by grouping sets ((agent), ())
"""
_FAILURES = f"""
select thread, run, agent, ended_at, left(error ->> 'code', 60), left(error ->> 'message', 300)
from ({_ENDED}) r where state = 'failed' order by ended_at desc limit {MAX_FAILURES}
"""
_TALLIES = {
    _OUTCOMES: ("completed", "failed", "cancelled", "p50", "p95", "earliest"),
    _SPENDING: ("input_tokens", "output_tokens", "cost", "unpriced"),
    _UNDER_WAY: ("queued", "running", "waiting", "waiting_since"),
}


@dataclass
class Tally:
    completed: int = 0
    failed: int = 0
    cancelled: int = 0
    p50: float | None = None
    p95: float | None = None
    earliest: datetime | None = None
    input_tokens: float = 0
    output_tokens: float = 0
    cost: float = 0
    unpriced: int = 0
    """Model calls whose price is not known, and so is not in `cost`."""
    queued: int = 0
    running: int = 0
    waiting: int = 0
    waiting_since: datetime | None = None

    @property
    def ended(self) -> int:
        return self.completed + self.failed + self.cancelled

    @property
    def under_way(self) -> int:
        return self.queued + self.running + self.waiting


class Failure(NamedTuple):
    thread: str
    run: str
    agent: str
    at: datetime
    code: str | None
    message: str | None


@dataclass
class Figures:
    period: Period
    since: float
    buckets: list[Tally]
    failures: list[Failure]
    limit: int = MAX_RUNS
    total: Tally = field(default_factory=Tally)
    agents: dict[str, Tally] = field(default_factory=dict)


async def read_figures(tables: Tables, tenant: str, period: Period, agent: str | None, now: float) -> Figures:
    """Buckets begin at round times, so the last is still filling."""
    try:
        return await _read(tables, tenant, period, agent, now, MAX_RUNS)
    except UnavailableError:
        return await _read(tables, tenant, period, agent, now, FEWER_RUNS)


async def _read(tables: Tables, tenant: str, period: Period, agent: str | None, now: float, limit: int) -> Figures:
    since = (math.floor(now / period.bucket_seconds) + 1 - period.buckets) * period.bucket_seconds
    parameters = {
        "tenant": tenant,
        "agent": agent,
        "built_in": list(BUILT_IN),
        "limit": limit,
        "since": float(since),
    }
    parameters |= {"buckets": period.buckets, "bucket_seconds": period.bucket_seconds}

    async def read(query: str) -> list[tuple[Any, ...]]:
        text = query if agent is None else query.replace("/* agent */", "and agent = %(agent)s")
        return await tables.read(sql.SQL(text), parameters)

    failures, *tallies = await asyncio.gather(*map(read, (_FAILURES, *_TALLIES)))
    buckets = [Tally() for _ in range(period.buckets)]
    figures = Figures(period, since, buckets, [Failure(*row) for row in failures], limit)
    for fields, rows in zip(_TALLIES.values(), tallies, strict=True):
        for bucket, name, *values in rows:
            if bucket is not None:
                tally = figures.buckets[bucket]
            else:
                tally = figures.total if name is None else figures.agents.setdefault(name, Tally())
            vars(tally).update(zip(fields, values, strict=True))
    return figures
