import os
import time
from pathlib import Path

import structlog
from opentelemetry import trace

from threadline import Agent, App, WorkflowContext, tool, workflow

tracer = trace.get_tracer("shop")


@tool(idempotent=True)
def look_up(order: str) -> str:
    """Find an order."""
    with tracer.start_as_current_span("query", attributes={"url": f"/orders?key={os.environ['SHOP_KEY']}"}):
        structlog.get_logger().info("looked up", key=os.environ["SHOP_KEY"])
        return "private result"


@tool(approval=True)
async def refund(order: str) -> str:
    """Refund an order."""
    return "Paid."


@tool
async def fail(order: str) -> str:
    """Raise."""
    raise ValueError(f"No {order}.")


@tool(idempotent=True)
def linger(order: str) -> str:
    """Work for as long as a file is there."""
    (sign := Path(os.environ["SIGNS"], "lingering")).touch()
    while sign.exists():
        time.sleep(0.01)
    return "Done."


clerk = Agent("clerk", tools=[look_up, refund, fail, linger])
boss = Agent("boss", agents=[clerk])


def add_up() -> int:
    with tracer.start_as_current_span("sum"):
        return 3


@workflow
async def audit(ctx: WorkflowContext, input: str) -> str:
    await ctx.step(add_up)
    await ctx.sleep(0.01)
    return await ctx.call("boss", input)


app = App(clerk, boss, audit)
