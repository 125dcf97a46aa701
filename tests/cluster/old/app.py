"""The shop before its upgrade. `shop` is the app of tests/chaos."""

from shop import large_refund, refund

from threadline import Agent, App, tool, workflow


@tool
async def slow_refund(order: str, seconds: float = 0) -> str:
    return await refund(order, seconds)


@tool(approval=True)
async def manual_refund(order: str, seconds: float = 0) -> str:
    return await refund(order, seconds)


@workflow(tools=[refund, large_refund])
async def patient(ctx, plan: dict) -> str:
    name, arguments = plan["calls"][0]
    await ctx.sleep(0.3 + plan["think"])
    return await ctx.tool(name, **arguments)


tools = [refund, large_refund, slow_refund, manual_refund]
app = App(Agent("support", "Refund what is asked.", model="generic.scripted", tools=tools), patient)
