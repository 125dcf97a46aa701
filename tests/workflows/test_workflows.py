import asyncio
from collections import Counter

import pytest
from pydantic import BaseModel

from tests.support.provider import in_turn
from tests.support.waiting import until
from threadline import Agent, ToolContext, function, tool, workflow
from threadline.core import events as ev
from threadline.core.steps import CallAgent
from threadline.errors import ConflictError
from threadline.failures import AgentError, AgentTimeoutError, CapabilityError, ResourceError


class Order(BaseModel):
    id: int
    tags: set[str] = set()


def echo(request):
    return request["messages"][-1]["content"].upper()


async def children_of(system, thread):
    effects = [event.effect for event in await system.events(thread) if isinstance(event, ev.StepStarted)]
    return [effect.thread for effect in effects if isinstance(effect, CallAgent)]


async def restart(system, *agents):
    await system.crash("agent")
    if agents:
        system.deploy(*agents)
    await system.add("agent")


async def test_every_kind_of_step_is_done_once_and_gives_the_same_after_a_restart(system):
    done, seen, shout = Counter(), [], Agent("shout")

    @tool
    def pay(amount: int) -> str:
        done["pay"] += 1
        return f"paid {amount}"

    def load(id: int, ctx: ToolContext | None = None) -> Order:
        done["load", ctx.step] += 1
        return Order(id=id, tags={"a", "b", "c"})

    @workflow(tools=[pay])
    async def desk(ctx, order: Order) -> list[str]:
        loaded = await ctx.step(load, order.id)
        values = [await ctx.now(), await ctx.random(), await ctx.uuid(), loaded]
        said = await ctx.gather(ctx.call(shout, "hi"), ctx.model("ho"), ctx.tool(pay, amount=5), ctx.sleep(0.05))
        seen.append(values)
        await ctx.status("refund", "asked")
        return [*said[:3], await ctx.ask("Why?")]

    await system.start(desk, shout, script=echo, lease=0.5)
    run = await system.client.run("desk", {"id": 17}, thread="t")
    assert run.statuses == {"refund": "asked"}
    await restart(system)
    run = await system.client.answer("t", run.waiting[0].id, text="Broken.", wait=None)
    assert (run.output, run.usage.input_tokens) == (["HI", "HO", "paid 5", "Broken."], 20)
    assert (done, len(system.provider.requests)) == ({"pay": 1, ("load", "1"): 1}, 2)
    assert len(seen) == 2 and seen[0] == seen[1] and isinstance(seen[0][3], Order)


async def test_branches_interleave_as_they_did_the_first_time(system):
    @workflow
    async def order(ctx) -> list[str]:
        heard = []

        async def listen(name):
            heard.append(await ctx.signal(name))

        await ctx.gather(listen("a"), listen("b"), listen("c"))
        await ctx.ask(f"Is it {heard}?")
        return heard

    await system.start(order, lease=0.5)
    run = await system.client.run("order", None, thread="t", id="r", wait=0)
    for name in "cab":
        await system.client.signal("t", "r", name, name, id=name)
    await system.client.signal("t", "r", "a", "again", id="a")
    run = await system.client.get("t", "r", wait=None)
    await restart(system)
    assert (await system.client.answer("t", run.waiting[0].id, text="Yes", wait=None)).output == ["c", "a", "b"]
    with pytest.raises(ConflictError):
        await system.client.signal("t", "r", "a")


async def test_a_race_cancels_its_losers_all_the_way_down(system):
    @workflow
    async def sleeper(ctx):
        await ctx.sleep(3600)

    @workflow
    async def middle(ctx):
        await ctx.call(sleeper, None)

    @workflow
    async def root(ctx):
        return await ctx.race(ctx.call(middle, None), ctx.signal("go"))

    await system.start(root, middle, sleeper)
    await system.client.run("root", None, thread="t", id="r", wait=0)
    [child] = await until(lambda: children_of(system, "t"))
    [grandchild] = await until(lambda: children_of(system, child))
    await system.client.signal("t", "r", "go", 7)
    assert (await system.client.get("t", "r", wait=None)).output == 7
    await until(lambda: has_ended(system, grandchild, "cancelled"))


async def has_ended(system, thread, how):
    return f"run.{how}" in await system.event_types(thread)


async def test_changed_code_waits_with_the_step_named_and_goes_on_when_it_is_put_right(system):
    def version(change):
        @workflow(name="desk")
        async def desk(ctx):
            if (change == "patched" and ctx.patched("greet")) or change == "broken":
                await ctx.step(lambda: "hello", name="greet")
            first = await ctx.step(lambda: 1, name="count")
            return [first, await ctx.ask("Go on?"), ctx.patched("late") if change == "patched" else None]

        return desk

    await system.start(version(None), lease=0.5)
    run = await system.client.run("desk", None, thread="t", id="r")
    await restart(system, version("broken"))
    [item] = (await system.client.answer("t", run.waiting[0].id, text="Yes", wait=None)).waiting
    assert item.kind == "code_changed" and "Step 1 was recorded as function count" in item.text
    await restart(system, version("patched"))
    await until(lambda: has_ended(system, "t", "completed"))
    assert (await system.client.get("t", "r")).output == [1, "Yes", True]
    await system.client.run("desk", None, thread="new")
    assert "greet" in str(await system.events("new"))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda ctx: asyncio.gather(ctx.sleep(0), ctx.sleep(0)),
        lambda ctx: asyncio.sleep(0),
        lambda ctx: asyncio.sleep(1),
        lambda ctx: asyncio.wait_for(ctx.sleep(5), 0.01),
        lambda ctx: ctx.step(lambda: ctx.now()),
    ],
)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_what_could_not_be_replayed_is_refused_clearly(system, misuse):
    @workflow
    async def wrong(ctx):
        await misuse(ctx)

    await system.start(wrong, services=["agent"])
    assert (await system.client.run("wrong", None)).error.code == "not_durable"


async def test_a_tool_is_not_run_as_a_plain_function(system):
    paid = []

    @tool(approval=True)
    async def pay(amount: int) -> None:
        paid.append(amount)

    @workflow(tools=[pay])
    async def desk(ctx):
        errors = await ctx.gather(
            ctx.step(pay, 1), ctx.map(pay, [2]), ctx.call(function(pay), 3), return_exceptions=True
        )
        return ["ctx.tool" in str(error) for error in errors]

    await system.start(desk, services=["agent"])
    assert ((await system.client.run("desk", None)).output, paid) == ([True] * 3, [])


async def test_errors_keep_their_class_cause_and_retryable_across_the_bus(system):
    def fetch(input):
        raise ResourceError("No stock.", code="stock", retryable=True) from KeyError("shelf")

    @tool
    def pay() -> str:
        return "paid"

    @workflow(tools=[pay])
    async def payer(ctx):
        await ctx.tool(pay)
        await ctx.step(fetch, None)

    @workflow
    async def typed(ctx, number: int) -> int:
        return "many"

    @workflow
    async def root(ctx):
        calls = [ctx.call(name, "x") for name in ("fetch", "payer", "nobody", "typed")]
        errors = await ctx.gather(*calls, ctx.call("typed", 1), ctx.signal("no", timeout=0.05), return_exceptions=True)
        assert [type(errors[index]) for index in (0, 2, 5)] == [ResourceError, CapabilityError, AgentTimeoutError]
        assert all(isinstance(error, AgentError) for error in errors) and ctx.acts == 1
        return [str(errors[0].__cause__.__cause__), *(f"{error.code} {error.retryable}" for error in errors[:5])]

    await system.start(root, function(fetch).named("fetch"), payer, typed)
    run = await system.client.run("root", None)
    codes = ["stock True", "stock False", "not_found False", "invalid_input False", "invalid_output False"]
    assert (run.error, run.output) == (None, ["KeyError: 'shelf'", *codes])


async def test_map_keeps_its_bound_and_order_and_nested_parents_need_no_slots(system):
    running, most = set(), []

    async def double(number: int) -> int:
        running.add(number)
        most.append(len(running))
        await asyncio.sleep(0.01 * (number % 3))
        running.remove(number)
        return 2 * number

    @workflow
    async def tree(ctx, depth: int) -> int:
        return 1 if depth == 0 else sum(await ctx.map(tree, [depth - 1] * 3))

    @workflow
    async def root(ctx):
        return [await ctx.map(function(double), range(20), concurrency=3), await ctx.call(tree, 3)]

    await system.start(root, tree, services=["agent"], slots=2)
    assert (await system.client.run("root", None)).output == [list(range(0, 40, 2)), 27]
    assert max(most) == 3


async def test_endless_recursion_meets_its_limit(system):
    @workflow
    async def again(ctx):
        await ctx.call(again, None)

    await system.start(again, services=["agent"])
    assert (await system.client.run("again", None)).error.code == "too_deep"


async def test_a_models_answer_is_repaired_a_bounded_number_of_times(system):
    def is_small(order):
        if order.id > 9:
            raise ValueError("Too large.")

    @workflow
    async def pick(ctx):
        first = await ctx.model("Pick.", output=Order, check=is_small)
        return await ctx.model(f"After {first.id}", output=Order, repairs=1)

    await system.start(pick, script=in_turn("no", '{"id": 17}', '{"id": 7}', "no"))
    run = await system.client.run("pick", None)
    asked = [request["messages"][-1]["content"][:9] for request in system.provider.requests]
    assert (run.error.code, asked) == ("invalid_output", ["Pick.", "The answe", "Too large", "After 7", "The answe"])
