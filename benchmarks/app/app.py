"""One tool under each of the three promises that Threadline can make about it, and two kinds of tree."""

from benchmarks.task import INSTRUCTION, look_up
from threadline import Agent, App, tool, workflow


async def lookup(key: str, size: int) -> str:
    """Look up a key."""
    return look_up(key, size)


@workflow
async def fan_out(ctx, prompts: list[str]) -> list[str]:
    return await ctx.gather(*(ctx.call("idempotent", prompt) for prompt in prompts))


@workflow
async def nested(ctx, widths: list[int]) -> int:
    return sum(await ctx.map(nested, [widths[1:]] * widths[0])) if widths else 1


app = App(
    fan_out,
    nested,
    Agent("idempotent", INSTRUCTION, tools=[tool(idempotent=True)(lookup)], max_iterations=10_000),
    Agent("ticketed", INSTRUCTION, tools=[tool(lookup)]),
    Agent("approved", INSTRUCTION, tools=[tool(approval=True)(lookup)]),
)
