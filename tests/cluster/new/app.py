"""The shop after its upgrade: another prompt, two tools gone, one added, and a workflow with a new step."""

from shop import large_refund, refund

from threadline import Agent, App, tool, workflow


@tool
async def instant_refund(order: str, seconds: float = 0) -> str:
    return await refund(order, seconds)


async def screen(order: str) -> str:
    return f"Screened {order}."


@workflow(tools=[refund, large_refund, instant_refund])
async def patient(ctx, plan: dict) -> str:
    name, arguments = plan["calls"][0]
    if ctx.patched("instant"):
        await ctx.step(screen, arguments["order"])
        name = "instant_refund" if name == "refund" else name
    await ctx.sleep(0.3 + plan["think"])
    return await ctx.tool(name, **arguments)


tools = [refund, large_refund, instant_refund]
app = App(Agent("support", "Refund at once.", model="generic.scripted", tools=tools), patient)
