import threading

import pytest
from playwright.async_api import expect

from tests.console.board import OWN, bearer, words
from tests.console.hostile import HOSTILE
from tests.support.provider import Reply, calls
from threadline import Agent, tool, workflow
from threadline.client import Client
from threadline.patterns import Connection, When, evaluator_optimizer, graph, router
from threadline_gateway.console.definitions import as_yaml, from_yaml

DEFAULT = "default_model: generic.scripted\n"


@tool(approval=True)
async def refund(order: int) -> str:
    """Refund an order."""
    return "Paid."


def agent(name, **options):
    return Agent(name, instruction=name, model="generic.scripted", **options)


async def test_a_graph_shows_how_far_its_latest_run_has_come(
    system, start_projector, open_gateway, database_url, browse, photograph
):
    may_read = threading.Event()

    def script(request):
        if request["messages"][0]["content"] == "reader":
            return Reply("A refund.", delay=may_read)
        is_paying = request["messages"][0]["content"] == "payer" and request["messages"][-1]["role"] == "user"
        return calls(("refund", {"order": 17})) if is_paying else "Done."

    reader, writer = agent("reader", description=HOSTILE), agent("writer", description="Writes the reply.")
    payer = agent("payer", tools=[refund], agents=[reader], handoffs=["writer"], tags=["money"])
    claims = graph(
        {"read": reader, "pay": payer, HOSTILE: writer, "reply": writer},
        [
            Connection("read", "pay", when=When(contains="refund")),
            Connection("read", HOSTILE, otherwise=True),
            ("pay", "reply"),
            (HOSTILE, "reply"),
        ],
    ).named("claims", description="Reads a claim, pays it and replies.")
    desk = (router([payer, evaluator_optimizer(writer, reader)]) >> writer).named("desk")
    await system.start(reader, writer, payer, claims, desk, script=script)
    await start_projector()
    page = await browse(await open_gateway(database_url=database_url), "/console/agents")
    await expect(page.get_by_text(HOSTILE)).to_be_visible()
    await photograph(page, "agents")
    await page.get_by_role("link", name="claims").click()
    await expect(page.get_by_text("It has not run yet")).to_be_visible()

    def node(name):
        return page.locator(f'[data-node="{name}"] .note')

    run = await system.client.run("claims", HOSTILE, wait=0)
    await expect(node("read")).to_have_text("running")
    await expect(node("pay")).to_have_text("pending")
    may_read.set()
    await expect(node("pay")).to_have_text("waiting")
    await expect(page.locator(".node.agent.idle title")).to_have_text(f"{HOSTILE}: writer: skipped")
    await photograph(page, "agent-graph")

    await page.locator("[data-node=pay]").click()
    await expect(page.get_by_role("heading", name="Chosen run")).to_be_visible()
    await expect(node("payer")).to_have_text("waiting")
    await system.client.answer(run.thread, (await system.client.get(run.thread, run.id)).waiting[0].id, approve=True)
    await expect(node("agent/payer")).to_have_text("done")
    await photograph(page, "agent-model")
    await page.goto("/console/agents/desk")
    await photograph(page, "agent-composition")


async def test_an_agent_is_created_edited_stopped_and_deleted_and_no_mistake_loses_text(
    system, http, browse, photograph
):
    await system.start(config=DEFAULT)
    page = await browse(http, "/console/agents", refusals=[422, 409])
    page.on("dialog", lambda dialog: dialog.accept())
    await photograph(page, "agents-empty")
    await page.get_by_role("link", name="New agent").click()
    await page.get_by_label("Name").fill("poet")
    typed = f"description: Verse.\ninstructon: |\n  {HOSTILE}\n  Rhyme.\n"
    await (box := page.get_by_label("Definition")).fill(typed)
    await page.keyboard.press("Control+Enter")
    await expect(page.get_by_role("alert")).to_contain_text("line 2: 'instructon' is not a known key. Did you mean")
    await expect(box).to_have_value(typed)
    await photograph(page, "agent-form")
    await box.fill(typed := typed.replace("instructon", "instruction"))
    await page.get_by_role("button", name="Create").click()
    await page.get_by_role("link", name="Edit").click()
    await expect(box).to_have_value(typed)

    await system.client.set_agent("poet", {"instruction": "Another's."})
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("has been changed since")
    await page.reload()
    await box.fill("instruction: Mine.")
    await page.get_by_role("button", name="Save").click()
    await page.get_by_role("button", name="Stop").click()
    await expect(page.get_by_role("button", name="Start")).to_be_visible()
    poet = await system.client.get_agent("poet")
    assert (poet.definition, poet.revision, poet.stopped) == ({"instruction": "Mine."}, 3, True)
    await photograph(page, "agent-stopped")
    await page.get_by_role("button", name="Start").click()
    await expect(page.get_by_role("button", name="Stop")).to_be_visible()
    await page.get_by_role("button", name="Delete").click()
    await expect(page.get_by_text("No agents yet")).to_be_visible()


async def test_a_bad_form_is_refused_with_its_reason(system, http):
    await system.start(agent("filed"), services=["agent"], config=DEFAULT)
    await system.client.set_agent("taken", {})
    for name, definition, status, said in [
        ("taken", "instruction: x", 409, "already an agent"),
        ("filed", "instruction: x", 409, "already an agent"),
        ("a", "instruction: [x", 422, "line 1"),
        ("a", "just words", 422, "`key: value`"),
        ("a", "servers: [none]", 422, "no MCP server"),
        ("a", "instruction: ${HOME}", 422, "cannot read the variable"),
        ("a", " ", 422, "Fill in the definition"),
        ("a", "#" * 300_000, 413, "bytes of YAML"),
    ]:
        reply = await http.post("/console/agents", data={"name": name, "definition": definition}, headers=OWN)
        assert (reply.status_code, said in words(reply)) == (status, True), words(reply)
    assert (await http.get("/console/agents/filed/edit")).status_code == 409
    assert [each.revision for each in await system.client.agents()] == [None, 1]


@pytest.mark.parametrize(
    "definition",
    [
        {},
        {"instruction": "null", "version": "1.10", "tags": ["no"], "human_input": True, "compaction": False},
        {"instruction": "  Indented.\n\tTab\t\nkey:\u00a0x\u2028\x85 é 語 \U0001f600\n\n", "description": "# $${X}"},
        {"instruction": "One\n\n  two", "params": {"temperature": 0.00001}},
        {"type": "graph", "nodes": {"a": "x", "b": "y"}, "connections": [{"from": "a", "to": "b"}]},
        {"output": {"type": "object", "properties": {"n": {"enum": ["1", 1, "true", True, None]}}}},
    ],
)
def test_a_definition_is_saved_as_it_was_shown(definition):
    assert from_yaml(as_yaml(definition)) == definition


async def test_a_workflow_shows_whom_its_run_called_and_only_to_its_tenant(
    system, key, start_projector, open_gateway, database_url
):
    @workflow
    async def job(ctx):
        return [await ctx.call("secret", "Hi") for _ in range(2)]

    await system.start(job, config=DEFAULT)
    await start_projector()
    acme, ours, theirs = Client(system.store, "acme"), await key("read", tenant="acme"), await key("admin")
    await acme.set_agent("secret", {})
    run = await acme.run("job", None)
    http = await open_gateway(database_url=database_url)
    await http.get("/v1/waiting", headers=bearer(ours))  # It waits for the projector.

    assert "secret done \N{MULTIPLICATION SIGN}2" in words(await http.get("/console/agents/job", headers=bearer(ours)))
    for path in ("/console/agents", "/console/agents/job", "/console/new-agent", "/console/dashboard"):
        assert "secret" not in (await http.get(path, headers=bearer(theirs))).raise_for_status().text
    chosen = {"thread": run.thread, "run": run.id}
    assert (await http.get("/console/agents/job", params=chosen, headers=bearer(theirs))).status_code == 404
    assert (await http.get("/console/agents/secret", params=chosen, headers=bearer(ours))).status_code == 404
    assert "Edit" not in words(await http.get("/console/agents/secret", headers=bearer(ours)))
    assert (await http.post("/console/agents/secret/stop", headers=bearer(ours))).status_code == 403
