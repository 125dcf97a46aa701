"""How far a run has come through its agent's structure."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from psycopg import sql

from threadline.core.run_state import CANCELLED
from threadline.core.runs import Run
from threadline.postgres.tables import Tables
from threadline.store.registry import Structure

MAX_STEPS = 1000
MAX_RUNS = 12

_RUNS = sql.SQL("""
select r.thread, r.run, v.status, r.queued_at, extract(epoch from r.ended_at - r.queued_at)::float8,
    left(r.input #>> '{{}}', 120)
from (
    select * from {schema}.run_records where tenant = %(tenant)s and agent = %(agent)s and not inherited
    order by ended_at desc, queued_at desc limit %(limit)s
) r
cross join lateral (
    select status from {schema}.runs where (thread, tenant, run) = (r.thread, r.tenant, r.run) limit 1
) v
order by r.queued_at desc
""")
_STEPS = sql.SQL("""
select kind, case kind when 'tool' then effect ->> 'toolbox' else name end,
    case
        when error ->> 'code' = %(cancelled)s then 'cancelled'
        when status = 'failed' then 'failed'
        when ended_at is not null then 'done'
        when status = 'suspended' or exists (
            select from {schema}.waiting w where (w.thread, w.tenant) = (s.effect ->> 'thread', s.tenant)
        ) then 'waiting'
        else 'running'
    end,
    effect ->> 'thread'
from (
    select * from {schema}.steps
    where (thread, tenant, run) = (%(thread)s, %(tenant)s, %(run)s) and kind in ('agent', 'handoff', 'tool', 'compute')
    order by started_event desc limit %(limit)s
) s
order by started_event
""")

_NODE_KINDS = {"agent": "agent", "handoff": "agent", "tool": "tools", "compute": "function"}


class LatestRun(NamedTuple):
    thread: str
    run: str
    status: str
    queued_at: datetime | None
    seconds: float | None
    input: str | None


class Step(NamedTuple):
    kind: str
    name: str
    status: str
    child: str | None
    """The thread of the run that it started, which is also that run's id."""


class Standing(NamedTuple):
    status: str = ""
    child: str | None = None
    times: int = 1


async def latest_runs(tables: Tables, tenant: str, agent: str) -> list[LatestRun]:
    """Those that go on and those that ended last, newest first."""
    return [LatestRun(*row) for row in await tables.read(_RUNS, {"tenant": tenant, "agent": agent, "limit": MAX_RUNS})]


async def steps_of(tables: Tables, tenant: str, run: Run) -> list[Step]:
    key = {"tenant": tenant, "thread": run.thread, "run": run.joined or run.id}
    return [Step(*row) for row in await tables.read(_STEPS, key | {"cancelled": CANCELLED, "limit": MAX_STEPS})]


def standings(structure: Structure, run: Run, steps: list[Step]) -> list[Standing]:
    """One for each node. A step does not say which node it is for, so nodes of one name take its steps in turn."""
    reported = {
        index: run.statuses.get(node.title, "")
        for index, node in enumerate(structure.nodes)
        if node.title and node.kind != "tools"
    }
    takers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, node in enumerate(structure.nodes):
        if reported.get(index) not in ("", "pending", "skipped"):
            takers[node.kind, node.name].append(index)
    taken: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in steps:
        taken[_NODE_KINDS[step.kind], step.name].append(step)

    found = [Standing(reported.get(index, "")) for index in range(len(structure.nodes))]
    for key, indexes in takers.items():
        for turn, index in enumerate(indexes):
            if not (own := taken[key][turn :: len(indexes)]):
                continue
            step = next((each for each in own if each.status in ("waiting", "running")), own[-1])
            status = reported.get(index, step.status)
            if status == "running" and step.status == "waiting":
                status = "waiting"
            # A graph's nodes may start in any order, so with several of one name the child could be another's.
            is_sure = len(indexes) == 1 or index not in reported
            found[index] = Standing(status, step.child, len(own)) if is_sure else found[index]

    whole = "done" if run.status == "completed" else run.status
    for index, node in enumerate(structure.nodes):
        if node.kind == "self":
            found[index] = Standing(whole)
        elif (node.kind == "start" and run.status != "queued") or (node.kind == "end" and whole == "done"):
            found[index] = Standing("done")
        elif node.kind == "stage" and index not in reported:
            found[index] = Standing(_stage(structure, index, found, whole))
    return found


def _stage(structure: Structure, index: int, found: list[Standing], whole: str) -> str:
    """A pattern's own step is over once what follows it has begun. Until then it stands as the run does."""
    after = [edge.target for edge in structure.edges if edge.source == index]
    before = [found[edge.source].status for edge in structure.edges if edge.target == index]
    if any(found[each].status or (whole == "done" and structure.nodes[each].kind == "end") for each in after):
        return "done"
    is_idle = not any(each.status in ("running", "waiting", "failed", "cancelled") for each in found)
    return whole if "done" in before and is_idle and whole != "done" else ""
