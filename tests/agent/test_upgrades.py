"""Replicas of old and new code side by side."""

from tests.support.provider import calls
from tests.support.waiting import until
from threadline import Agent, tool, workflow


@tool
async def refund() -> str:
    return "Refunded."


@tool
async def voucher() -> str:
    return "Sent a voucher."


def paying(*tools):
    @workflow(name="a", tools=list(tools))
    async def pay(ctx, _: str) -> str:
        return await ctx.tool(tools[-1])

    return pay


async def stalls_or_ends(system, run):
    async def look():
        now = await system.client.get(run.thread, run.id)
        return now if now.has_ended or now.waiting_for else None

    return await until(look)


async def test_a_call_of_a_new_tool_waits_for_a_replica_that_has_it(system):
    await system.start(paying(refund), services=["tools"])
    system.deploy(paying(refund, voucher))
    await system.add("agent")
    run = await system.client.run("a", "Pay", wait=0)
    assert (await stalls_or_ends(system, run)).waiting_for == "the tools service, for agent/a"

    await system.add("tools")

    assert (await system.client.get(run.thread, run.id, wait=30)).output == "Sent a voucher."


async def test_a_call_of_a_removed_tool_waits_only_until_its_agent_has_lost_the_tool_too(system):
    def script(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else calls(("voucher", {}))

    await system.start(Agent("a", tools=[refund, voucher]), script=script, services=["llm", "agent"])
    system.deploy(Agent("a", tools=[refund]))
    await system.add("tools")
    run = await system.client.run("a", "Pay", wait=0)
    assert (await stalls_or_ends(system, run)).waiting_for == "the tools service, for agent/a"

    await system.add("agent")
    await system.stop("agent")

    run = await system.client.get(run.thread, run.id, wait=30)
    assert run.status == "completed" and "There is no tool 'voucher'" in run.output
