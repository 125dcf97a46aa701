"""The page that shows what is running, waiting, failing and costing money."""

import asyncio
from typing import Any

from litestar import get
from litestar.response.base import ASGIResponse

from threadline.core.values import check_name
from threadline.errors import InvalidError, UnavailableError
from threadline.logs import LogEntry
from threadline.telemetry.recent import recent_logs
from threadline_gateway.console.figures import PERIODS, Figures, Period, read_figures
from threadline_gateway.console.pages import page
from threadline_gateway.console.vitals import read_vitals
from threadline_gateway.context import Context, Request, context_of
from threadline_gateway.incoming import query
from threadline_gateway.readiness import if_known
from threadline_gateway.roles import needs

MAX_AGENTS = 50
MAX_LOGS = 50


@get("/console/dashboard", opt=needs("read"))
async def show_dashboard(request: Request) -> ASGIResponse:
    context, period, agent = context_of(request), query(request, "period") or "24h", query(request, "agent") or None
    if period not in PERIODS:
        raise InvalidError(f"The period must be one of: {', '.join(PERIODS)}.")
    if agent is not None:
        check_name("agent name", agent)
    store = context.client.store
    values, vitals, logs, agents = await asyncio.gather(
        _figures(context, PERIODS[period], agent),
        read_vitals(store, context.tables),
        _logs(context),
        if_known(store.registry.agents(context.caller.tenant)),
    )
    names = sorted({each.name for each in agents or ()} | ({agent} if agent else set()))
    choices: dict[str, Any] = {"periods": PERIODS, "period": period, "names": names, "agent": agent}
    return page(request, "dashboard.html", vitals=vitals, logs=logs, **choices, **values)


ROUTES = (show_dashboard,)


async def _figures(context: Context, period: Period, agent: str | None) -> dict[str, Any]:
    try:
        found = await read_figures(context.tables, context.caller.tenant, period, agent, context.client.store.bus.now())
    except UnavailableError as error:
        return {"figures": None, "charts": [], "problem": str(error)}
    ranked = sorted(found.agents.items(), key=lambda each: (-each[1].cost, -each[1].ended - each[1].under_way, each[0]))
    charts = await asyncio.to_thread(_charts, found)
    return {"figures": found, "charts": charts, "ranked": ranked[:MAX_AGENTS]}


def _charts(found: Figures) -> object:
    from threadline_gateway.console.charts import charts_of  # A gateway that shows no chart never needs its library.

    return charts_of(found)


async def _logs(context: Context) -> list[LogEntry] | None:
    if not context.caller.may("admin"):
        return None
    return await if_known(recent_logs(context.client.store, context.caller.tenant, MAX_LOGS)) or []
