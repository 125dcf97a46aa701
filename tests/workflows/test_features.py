"""Workflows and handoffs beside tools, hooks, state, people and budgets."""

from dataclasses import dataclass

import pytest

from tests.agent.test_outages import held_up
from tests.scenarios.test_models_and_tools import PLAIN, mcp, python
from tests.support.provider import Reply, calls
from tests.support.waiting import until
from tests.workflows.test_trees import by_instruction, ledger_tools
from tests.workflows.test_workflows import has_ended, restart
from threadline import Agent, Budget, Plugin, ToolContext, tool, workflow
from threadline.errors import InvalidError
from threadline.failures import AgentError
from threadline.plugins import Block, Deny
from threadline_cli.terminal.questions import how_to_answer


@dataclass
class Till:
    total: int = 0


@tool
def add(amount: int, ctx: ToolContext) -> str:
    ctx.state.total += amount
    return f"total {ctx.state.total}"


async def outcome(call):
    try:
        return await call
    except AgentError as error:
        return error.code


async def test_a_workflows_tools_meet_approval_denial_and_an_unknown_outcome_on_a_server(system):
    done, _, refund = ledger_tools()

    @workflow(tools=[refund], servers=["shop"])
    async def desk(ctx):
        wanted = [(refund, {"amount": 1}), (refund, {"amount": 2}), ("crash", {}), ("crash", {}), ("nothing", {})]
        told = [await outcome(ctx.tool(each, **arguments)) for each, arguments in wanted]
        return [*told, bool(await ctx.tool("orders_get", id=1)), ctx.acts]

    await system.start(desk, config=mcp(shop=python(PLAIN)), lease=0.5)
    run = await system.client.run("desk", None, thread="t")
    await restart(system)
    edited, supplied = {"approve": True, "arguments": {"amount": 3}}, {"resolve": "result", "result": "found"}
    for answer in ({"approve": False}, edited, {"resolve": "fail"}, supplied):
        run = await system.client.answer("t", run.waiting[0].id, **answer, wait=None)
    assert (run.output, done) == (["denied", "refunded", "declared_failed", "found", "unknown_tool", True, 4], {3: 1})


async def test_a_yes_or_no_question_refuses_arguments_which_it_would_ignore(system):
    @workflow
    async def desk(ctx):
        return await ctx.approve("Pay 80?")

    await system.start(desk)
    [item] = (await system.client.run("desk", None, thread="t")).waiting
    assert how_to_answer(item).endswith("--approve or --deny")
    with pytest.raises(InvalidError, match="no arguments to change"):
        await system.client.answer("t", item.id, approve=True, arguments={"amount": 40})
    assert (await system.client.answer("t", item.id, approve=True, wait=None)).output is True


async def test_a_runs_output_schema_holds_for_a_workflow(system):
    @workflow
    async def same(ctx, text):
        return text

    await system.start(same)
    schema = {"type": "object", "required": ["a"]}
    assert (await system.client.run("same", '{"a": 1}', output=schema)).output == {"a": 1}
    assert (await system.client.run("same", "Prose.", output=schema)).error.code == "invalid_output"


async def test_a_run_names_the_child_that_has_no_worker(system):
    @workflow
    async def desk(ctx):
        return await ctx.call("gone", "Hello.")

    await system.start(desk, Agent("gone"))
    await restart(system, desk)
    run = await held_up(system, await system.client.run("desk", None, wait=0))
    assert run.waiting_for == "a worker for the agent gone"


async def test_hooks_see_a_workflows_input_tools_and_output_once_and_tools_see_each_others_state(system):
    heard = []

    class Rules(Plugin):
        async def run_start(self, ctx):
            heard.append("start")
            ctx.input = ctx.input * 2
            return Block("Not nought.") if ctx.input == 0 else None

        async def before_tool(self, ctx):
            return Deny("Too much.") if ctx.arguments["amount"] > 9 else None

        async def after_tool(self, ctx):
            heard.append(ctx.result)
            ctx.result = ctx.result.upper()

        async def run_end(self, ctx):
            if ctx.output:
                ctx.output = [*ctx.output, "checked"]

    @workflow(tools=[add], plugins=[Rules()], state=Till)
    async def desk(ctx, amount: int):
        told = [await outcome(ctx.tool(add, amount=each)) for each in (amount, 10, 1)]
        return [*told, await ctx.ask("More?")]

    await system.start(desk, lease=0.5)
    run = await system.client.run("desk", 2, thread="t")
    await restart(system)
    run = await system.client.answer("t", run.waiting[0].id, text="No.", wait=None)
    assert (run.output, heard) == (["TOTAL 4", "denied", "TOTAL 5", "No.", "checked"], ["start", "total 4", "total 5"])
    assert (await system.client.run("desk", 0)).error.code == "blocked"


async def test_a_top_up_that_a_grandchild_asks_for_is_given_at_the_root_and_reaches_only_it(system):
    leaf = Agent("leaf")

    @workflow
    async def middle(ctx):
        return await ctx.call(leaf, "Hi")

    @workflow(budget=Budget(tokens=20, on_exhausted="wait"))
    async def root(ctx):
        return [await ctx.call(middle, None), await outcome(ctx.model("And?"))]

    await system.start(root, middle, leaf, script=lambda request: Reply("Hello.", usage=(10, 990)))
    [item] = (await system.client.run("root", None, thread="t")).waiting
    assert (item.kind, item.origin.agent) == ("budget", "leaf")
    [item] = (await system.client.answer("t", item.id, tokens=1000, wait=None)).waiting
    assert (item.kind, item.origin) == ("budget", None)
    run = await system.client.answer("t", item.id, approve=False, wait=None)
    assert (run.output, len(system.provider.requests)) == (["Hello.", "budget_exhausted"], 1)


async def start_desk(system, **options):
    done, _, refund = ledger_tools()
    billing = Agent("billing", "billing", tools=[add], state=Till)
    triage = Agent("triage", "triage", tools=[refund, add], handoffs=[billing], state=Till, **options)
    wanted = calls(("transfer_to_billing", {}), ("refund", {"amount": 5}), ("add", {"amount": 1}))
    script = by_instruction(triage=wanted, billing=calls(("add", {"amount": 2})))
    await system.start(
        triage,
        billing,
        script=lambda request: script(request) if request.get("tools") and not is_added(request) else "Answered.",
    )
    [item] = (await system.client.run("triage", "Go", thread="t", id="r")).waiting
    return done, item


def is_added(request):
    return request["messages"][-1]["content"] == "total 3"


async def test_a_handoff_waits_for_an_approval_beside_it_and_takes_the_state_along(system):
    done, item = await start_desk(system, on_busy="steer")
    aside = await system.client.run("triage", "Any news?", thread="t")
    assert (aside.output, aside.answered_by) == ("Answered.", None)
    await system.client.answer("t", item.id, approve=True)
    await until(lambda: has_spoken(system, "billing"))
    run = await system.client.get("t", "r", wait=None)
    assert (run.answered_by, done, is_added(system.provider.requests[-1])) == ("billing", {5: 1}, True)


def has_spoken(system, name):
    return any(request["messages"][0]["content"] == name for request in system.provider.requests)


async def test_a_run_that_ends_before_its_handoff_leaves_a_conversation_that_says_so(system):
    await start_desk(system)
    await system.client.cancel("t", "r")
    await until(lambda: has_ended(system, "t", "cancelled"))
    await system.client.run("triage", "Hello?", thread="t")
    messages = system.provider.requests[-1]["messages"]
    assert messages[0]["content"] == "triage" and "not handed to billing" in messages[-2]["content"]
