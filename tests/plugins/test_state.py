"""State as tools and hooks see it."""

import asyncio
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from tests.plugins.puppet import echo, hooks, plan, puppet, shown
from threadline import Agent, Toolbox, ToolContext, tool
from threadline.errors import InvalidError
from threadline.state import MAX_STATE_BYTES, StateType, WorkingCopy


class Cart(BaseModel):
    items: list[str] = []
    total: int = Field(default=0, ge=0)


def add(item: str, ctx: ToolContext, price: int = 0, times: int = 1) -> str:
    ctx.state.items.append(item * times)
    ctx.state.total += price
    if item == "bomb":
        raise RuntimeError("no")
    return f"Added {item}."


def adding(item, **more):
    return ("add", {"item": item, **more})


async def test_a_tools_change_is_kept_unless_it_raised_and_the_model_knows_when_it_was_not(system):
    await system.start(Agent("a", tools=[add], state=Cart, plugins=[hooks(after_tool=lambda ctx: None)]), script=puppet)
    await system.client.run("a", plan([adding("tea"), adding("bomb", price=9), adding("jam", price=2)]), thread="t")
    for call, why in ((adding("debt", price=-5), "total: Input"), (adding("x", times=MAX_STATE_BYTES), "the limit")):
        output = (await system.client.run("a", plan(call), thread="t")).output
        assert output.startswith("Added") and "add ran, but its change to the state was not kept" in output
        assert why in output
    assert await system.client.state("t") == {"items": ["tea", "jam"], "total": 2}

    run = await system.client.run("a", plan([adding("a", price=1), adding("b", price=5)]), thread="t")
    assert [(each.step, each.path) for each in run.conflicts] == [("1.2", "/total")]


async def test_a_toolbox_deployed_apart_types_the_state_by_its_annotation(system):
    async def pay(ctx: ToolContext[Cart]) -> int:
        ctx.state.total += 1
        return ctx.state.total

    async def note(ctx: ToolContext) -> None:
        ctx.state["seen"] = True

    box = Toolbox("till", [pay, note, tool(echo, when=lambda ctx: False)])
    await system.start(
        Agent("a", toolboxes=["till"], state={"total": 4, "own": 1}), script=puppet, services=["llm", "agent"]
    )
    system.agents, system.tool_options = {}, {"toolboxes": [box]}
    await system.add("tools")
    run = await system.client.run("a", plan(("note", {}), [("pay", {}), ("echo", {})]), thread="t")
    assert run.output.startswith("5|Error: echo did not run. It has a `when`")
    assert await system.client.state("t") == {"total": 5, "own": 1, "items": [], "seen": True}


async def test_reconcile_changes_the_state_in_place_of_the_call_that_was_lost(system):
    def found(ctx):
        ctx.state.items.append("found")
        return "It was paid."

    @tool(timeout=0.2, reconcile=found)
    async def pay(ctx: ToolContext[Cart]) -> None:
        ctx.state.items.append("lost")
        await asyncio.Event().wait()

    await system.start(Agent("a", tools=[pay], state=Cart), script=puppet)
    assert (await system.client.run("a", plan(("pay", {})), thread="t")).output == "It was paid."
    assert (await system.client.state("t"))["items"] == ["found"]


async def test_the_prompt_and_the_tools_follow_the_state(system):
    def has_items(ctx):
        return bool(ctx.state.items)

    agent = Agent(
        "a",
        "Sell.",
        tools=[add, tool(echo, name="check.out", when=has_items)],
        toolboxes=[Toolbox("box", [tool(echo, name="wrap", when=has_items)])],
        state=Cart,
        context={"Cart": lambda ctx: ", ".join(ctx.state.items), "Nothing": lambda ctx: None},
        offer_tool=lambda name, ctx: name != "add" or not has_items(ctx),
    )
    await system.start(agent, script=puppet)
    run = await system.client.run("a", plan(adding("tea"), ("wrap", {}), adding("jam")))
    assert "There is no tool 'add'" in run.output
    first, *later = [
        (each["messages"][0]["content"], [n[:9] for n in shown(each)]) for each in system.provider.requests
    ]
    assert (first, later) == (("Sell.", ["add"]), [("Sell.\n\n## Cart\ntea", ["check_out", "wrap"])] * 3)


def test_a_state_that_is_never_read_is_never_validated():
    state = WorkingCopy({"total": "many"}, StateType(Cart))
    context = ToolContext("key", "acme", "t", "r", "1.1", 1, "a", state=state)
    assert state.changes() == ()
    with pytest.raises(InvalidError, match="does not fit Cart"):
        _ = context.state


def test_what_a_type_does_not_know_survives_at_any_depth_and_an_oversized_state_can_shrink():
    class Shop(BaseModel):
        cart: Cart = Cart()

    state = WorkingCopy({"cart": {"items": ["x" * MAX_STATE_BYTES], "total": 0, "new": 1}, "top": 1}, StateType(Shop))
    state.value.cart.items.clear()
    assert {operation["path"] for operation in state.changes()} == {"/cart/items"}


async def test_two_equal_additions_to_a_decimal_are_a_conflict(system):
    class Bill(BaseModel):
        balance: Decimal = Decimal(0)

    def charge(ctx: ToolContext) -> None:
        ctx.state.balance += Decimal("9.90")

    await system.start(Agent("a", tools=[charge], state=Bill), script=puppet)
    run = await system.client.run("a", plan([("charge", {}), ("charge", {})]))
    assert [each.path for each in run.conflicts] == ["/balance"]


def test_what_would_not_come_back_from_json_is_refused():
    class Safe(BaseModel):
        pin: SecretStr | None = None

    with pytest.raises(InvalidError, match="cannot hold a SecretStr"):
        StateType(Safe)
    state = WorkingCopy({}, StateType())
    state.value["nights"] = [{101: 1}]
    with pytest.raises(InvalidError, match="keys must be text, and 101 is not"):
        state.changes()
