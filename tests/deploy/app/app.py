"""Something of everything that uses the bus."""

from threadline import Agent, App, ToolContext, WorkflowContext, tool, workflow


@tool(approval=True)
def refund() -> str:
    """Pay."""
    return "refunded"


@tool(idempotent=True)
async def note(ctx: ToolContext) -> str:
    """Remember something."""
    await ctx.memory.remember("size", "large")
    return (await ctx.memory.recall("size")).value


@tool
def dump() -> str:
    """Give more than fits in a message."""
    return "word " * 120_000


clerk = Agent("clerk", "Call the tool that the user names.", tools=[refund, note, dump], memory=True)


@workflow(calls=[clerk])
async def errand(ctx: WorkflowContext, text: str) -> str:
    await ctx.sleep(0.1)
    return await ctx.call(clerk, text)


@workflow
async def measure(ctx: WorkflowContext, text: str) -> int:
    for _ in range(30):  # Long enough for a snapshot.
        await ctx.step(_length, text[:5])
    return len(text)


def _length(text: str) -> int:
    return len(text)


app = App(errand, measure)
