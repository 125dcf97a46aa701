"""One tool under each of the three promises that Threadline can make about it."""

from benchmarks.task import INSTRUCTION, look_up
from threadline import Agent, App, tool


async def lookup(key: str, size: int) -> str:
    """Look up a key."""
    return look_up(key, size)


app = App(
    Agent("idempotent", INSTRUCTION, tools=[tool(idempotent=True)(lookup)], max_iterations=10_000),
    Agent("ticketed", INSTRUCTION, tools=[tool(lookup)]),
    Agent("approved", INSTRUCTION, tools=[tool(approval=True)(lookup)]),
)
