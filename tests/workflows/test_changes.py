"""Code that changes under a run."""

import asyncio

from tests.support.provider import calls, in_turn
from tests.support.waiting import until
from tests.workflows.test_workflows import has_ended, restart
from threadline import Agent, tool, workflow


async def kinds(system, *expected):
    return [item.kind for item in (await system.client.get("t", "r")).waiting] == list(expected)


async def test_a_patch_gives_one_answer_throughout_a_run_and_may_be_removed(system):
    def version(number):
        @workflow(name="desk")
        async def desk(ctx):
            async def item(name):
                done = []
                for _ in range(2):
                    if number == 3 or (number == 2 and ctx.patched("hold")):
                        done.append(await ctx.step(lambda: "held", name="hold"))
                    done.append(await ctx.signal(name))
                return done

            await ctx.status("items", "begun")
            return await ctx.map(item, "ab")

        return desk

    async def begin(thread):
        await system.client.run("desk", None, thread=thread, id="r", wait=0)
        await until(lambda: is_listening(thread))

    async def is_listening(thread):
        return (await system.client.get(thread, "r")).waiting_for

    async def finish(thread):
        for name in "abab":
            await system.client.signal(thread, "r", name, name)
        return (await system.client.get(thread, "r", wait=None)).output

    await system.start(version(1), services=["agent"], lease=0.5)
    await begin("old")
    await restart(system, version(2))
    await begin("new")
    assert await finish("old") == [["a", "a"], ["b", "b"]]
    await restart(system, version(3))
    assert await finish("new") == [["held", "a"] * 2, ["held", "b"] * 2]


async def test_a_paused_run_does_not_call_a_function_that_took_the_place_of_its_step(system):
    called, gate = [], asyncio.Event()

    def version(name):
        async def work():
            called.append(name)
            await gate.wait()
            return name

        @workflow(name="desk")
        async def desk(ctx):
            return await ctx.step(work, name=name)

        return desk

    async def is_settled():
        return {"step.lost", "step.completed"} & set(await system.event_types("t"))

    await system.start(version("look"), services=["agent"], lease=0.5)
    await system.client.run("desk", None, thread="t", id="r", wait=0)
    await until(lambda: called)
    await system.client.pause("t", "r")
    await system.crash("agent")
    gate.set()
    system.deploy(version("delete"))
    await system.add("agent")
    await until(is_settled)
    assert called == ["look"]
    await system.client.resume("t", "r")
    await until(lambda: kinds(system, "code_changed"))
    await restart(system, version("look"))
    await until(lambda: has_ended(system, "t", "completed"))
    assert (await system.client.get("t", "r")).output == "look"


async def test_a_tool_in_flight_when_the_code_changes_is_heard_once_it_is_put_back(system):
    paid, gate = [], asyncio.Event()

    @tool
    async def pay(amount: int) -> str:
        paid.append(amount)
        await gate.wait()
        return "paid"

    def version(amount):
        @workflow(name="desk", tools=[pay])
        async def desk(ctx):
            return await ctx.tool(pay, amount=amount)

        return desk

    await system.start(version(5), lease=0.5)
    await system.client.run("desk", None, thread="t", id="r", wait=0)
    await until(lambda: paid)
    await restart(system, version(6))
    await until(lambda: kinds(system, "code_changed"))
    gate.set()
    await restart(system, version(5))
    await until(lambda: has_ended(system, "t", "completed"))
    assert ((await system.client.get("t", "r")).output, paid) == ("paid", [5])


async def test_a_run_goes_on_only_as_the_kind_of_agent_that_it_began_as(system):
    paid = []

    @tool(approval=True)
    def pay() -> str:
        paid.append(1)
        return "paid"

    @workflow(name="desk", tools=[pay])
    async def coded(ctx):
        await ctx.tool(pay)
        return "Done."

    spoken = Agent("desk", tools=[pay])
    await system.start(coded, script=in_turn(calls(("pay", {})), "Done."), lease=0.5)
    for thread, (own, other) in {"one": (coded, spoken), "two": (spoken, coded)}.items():
        [approval] = (await system.client.run("desk", "Go", thread=thread, id="r")).waiting
        await restart(system, other)
        [item] = (await system.client.answer(thread, approval.id, approve=True, wait=None)).waiting
        assert item.kind == "code_changed" and "workflow" in item.text
        await restart(system, own)
        await until(lambda thread=thread: has_ended(system, thread, "completed"))
        await restart(system, other)
    assert (len(paid), len(system.provider.requests)) == (2, 2)
