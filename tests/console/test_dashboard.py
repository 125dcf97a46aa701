import re
import time

import psycopg
import pytest
from playwright.async_api import expect

from tests.console.board import bearer, words
from tests.console.hostile import HOSTILE
from tests.support.provider import Error, Reply, calls
from threadline import Agent, tool, workflow
from threadline.client import Client
from threadline.logs import LogEntry
from threadline.postgres.tables import Tables
from threadline.telemetry.recent import Ring
from threadline_gateway.console import figures
from threadline_gateway.console.charts import charts_of
from threadline_gateway.console.figures import PERIODS, Figures, Tally, read_figures
from threadline_projector.schema import migrate

HOUR = 3600
NOON = 20_000 * 24 * HOUR + 12 * HOUR


async def test_the_dashboard_shows_what_runs_waits_fails_and_costs_in_one_tenant(
    system, start_projector, open_gateway, database_url, tmp_path, browse, photograph
):
    @tool(approval=True)
    async def refund() -> str:
        """Refund the order."""
        return "Paid."

    @workflow
    async def boss(ctx):
        return await ctx.call("support", "Hi")

    @workflow
    async def sleeper(ctx):
        await ctx.sleep(HOUR)

    def script(request):
        said = request["messages"][-1]["content"]
        if said == "Fail":
            return Error(400, HOSTILE)
        return calls(("refund", {}), usage=(1000, 0)) if said == "Refund" else Reply("Hello.", usage=(1000, 200))

    await start_projector()
    http = await open_gateway(database_url=database_url)
    page = await browse(http, "/console/dashboard")
    await expect(page.locator("#ailing")).to_contain_text("agent is down")
    await photograph(page, "dashboard-empty")

    await system.start(Agent("support", tools=[refund]), boss, sleeper, script=script, services=[])
    prices = "{scripted: {input: 1000, output: 5000}}"
    (tmp_path / "threadline.yaml").write_text(f"generic: {{base_url: '{system.provider.base_url}', prices: {prices}}}")
    for name in ("llm", "tools", "agent"):
        await system.add(name)
    await system.client.run("sleeper", None, wait=0)
    for client, agent, input in [
        (system.client, "boss", None),
        (system.client, "support", "Fail"),
        (system.client, "support", "Refund"),
        (Client(system.store, "acme"), "support", "Hi"),
    ]:
        await client.run(agent, input)
    await (ring := Ring()).serve(system.store)
    ring.add(LogEntry(time.time(), "error", HOSTILE, "agent", 1, "default", HOSTILE, fields={"why": HOSTILE}))
    ring.add(LogEntry(time.time(), "error", "Acme's own.", "agent", 1, "acme"))
    await http.get("/v1/waiting")  # It waits for the projector.

    await page.get_by_label("Period").select_option("Last hour")
    for label, value in {"Running": "1", "Waiting": "1", "Failed": "1", "Tokens": "2,200", "Cost": "$3.00"}.items():
        await expect(page.get_by_role("group", name=label).locator("b")).to_have_text(value)
    await expect(page.locator(".chart svg")).to_have_count(5)
    await expect(page.locator("#failures")).to_contain_text(HOSTILE)
    await expect(page.locator("#logs")).to_contain_text(HOSTILE)
    await expect(page.locator("#logs")).not_to_contain_text("Acme")
    await photograph(page, "dashboard")
    await page.get_by_label("Agent", exact=True).select_option("boss")
    await expect(page.get_by_role("group", name="Cost")).to_contain_text("$0.00 last hour")


async def test_without_postgres_it_still_shows_the_services_and_a_reader_sees_no_logs_or_hosts(key, open_gateway):
    reader, operator = bearer(await key("read")), bearer(await key("admin"))
    http = await open_gateway()
    said = words(await http.get("/console/dashboard", headers=reader))
    assert "postgres is down" in said and "no figures" in said and "nats up" in said and "lag unknown" in said
    assert "Recent logs" not in said and "Replicas" not in said
    assert re.search("Recent logs.*Replicas", words(await http.get("/console/dashboard", headers=operator)))
    for query in ("period=ever", "agent=%00"):
        assert (await http.get(f"/console/dashboard?{query}", headers=reader)).status_code == 422


@pytest.fixture
async def tables(database_url, namespace):
    """`tables.add` writes a run with one model call, at times that are given in hours before noon."""
    connection = await psycopg.AsyncConnection.connect(database_url, autocommit=True)
    await connection.execute(f"set search_path = {namespace}")
    await migrate(connection, namespace)

    async def add(thread, *, queued, spent, ended=None, cost=1, inherited=False):
        queued, spent, ended = (None if hours is None else NOON - hours * HOUR for hours in (queued, spent, ended))
        await connection.execute(
            "insert into run_records (tenant, thread, run, agent, state, queued_at, ended_at, inherited) "
            "values ('t', %s, 'r', 'a', %s, to_timestamp(%s), to_timestamp(%s), %s)",
            [thread, "completed" if ended else "running", queued, ended, inherited],
        )
        await connection.execute(
            "insert into steps (tenant, thread, run, step, kind, input_tokens, output_tokens, cost, ended_at) "
            "values ('t', %s, 'r', '1', 'model', 10, 1, %s, to_timestamp(%s))",
            [thread, cost, spent],
        )

    tables = Tables(database_url, namespace, "test")
    tables.add = add
    yield tables
    await tables.aclose()
    await connection.close()


async def test_a_run_counts_when_it_ends_and_spending_when_it_is_spent(tables, monkeypatch):
    await tables.add("before", queued=50, spent=50, ended=49)
    await tables.add("across", queued=40, spent=40, ended=2)
    await tables.add("open", queued=900, spent=3, cost=4)
    await tables.add("unpriced", queued=2, spent=1, ended=1, cost=None)
    await tables.add("forked", queued=1, spent=1, ended=1, inherited=True)
    await tables.add("ahead of this clock", queued=-1, spent=-4, ended=-4, cost=8)
    found = await read_figures(tables, "t", PERIODS["24h"], None, NOON + 1)
    assert [(each.completed, each.cost) for each in found.buckets[-4:]] == [(0, 4), (1, 0), (1, 0), (1, 8)]
    total = found.total
    assert (total.completed, total.running, total.cost, total.unpriced, total.p50) == (3, 1, 12, 1, 3 * HOUR)
    assert found.agents == {"a": total}

    # Postgres refuses a negative limit, which stands for a first reading that takes too long.
    monkeypatch.setattr(figures, "MAX_RUNS", -1)
    monkeypatch.setattr(figures, "FEWER_RUNS", 2)
    bounded = (await read_figures(tables, "t", PERIODS["24h"], "a", NOON + 1)).total
    assert (bounded.completed, bounded.earliest.timestamp()) == (2, NOON - HOUR)


@pytest.mark.parametrize("size", [1e-9, 0.00037, 0.3, 1, 7, 99, 4321, 86400 * 9.5, 3e11, 1e30])
def test_a_chart_holds_any_figure_within_a_few_round_marks(size):
    whole = max(1, round(size))
    tally = Tally(completed=whole, failed=1, p50=size / 2, p95=size, input_tokens=whole, cost=size)
    period = PERIODS["1h"]
    for chart in charts_of(Figures(period, NOON, [tally] + [Tally()] * (period.buckets - 1), [])):
        marks = re.findall(r'text-anchor="end">([^<]+)', chart.svg)
        assert 2 <= len(set(marks)) == len(marks) <= 5, marks
        assert all(float(y) >= 0 for y in re.findall(r'class="mark[^>]* c?y="([^"]+)"', chart.svg))
        assert "style" not in chart.svg
