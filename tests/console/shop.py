"""One app that can wait for a person in every way that the console's pages answer."""

import asyncio
import json
from typing import Literal

from pydantic import BaseModel, Field

from tests.support.provider import Reply, calls
from threadline import Agent, Budget, ToolContext, WorkflowContext, tool, workflow

ANSWER = """Order **A17** is refunded. Here is what went back:

| Item | Amount |
|---|--:|
| Kettle | $20.00 |
| Delivery | $5.00 |

It should reach the card within `3` days."""


class Delivery(BaseModel):
    street: str = Field(description="With the house number.")
    parcels: int
    speed: Literal["standard", "express"]
    signed: bool
    extras: list[Literal["gift wrap", "insurance"]]
    note: str | None = None


def script(request):
    """A message such as `{"refund": {...}}` calls that tool, and `echo ...` is said back. Any other is a claim."""
    # A note that a person changed the arguments follows the call's result.
    last = next((each for each in request["messages"][-2:] if each["role"] == "tool"), request["messages"][-1])
    if last["role"] == "tool":
        if last["content"].startswith("A kettle"):
            return calls(("refund", {"order": "A17", "amount": 25}))
        return ANSWER if last["content"] == "Paid." else f"Heard: {last['content']}"
    if last["content"].startswith("{"):
        return calls(*json.loads(last["content"]).items())
    if last["content"].startswith("echo "):
        return Reply(last["content"].removeprefix("echo "))
    return Reply("Let me look at that order.", (("find_order", {"order": "A17"}),))


async def open_shop(system):
    """Gives the refunds that have been paid."""
    paid = []

    @tool(idempotent=True)
    async def find_order(order: str) -> str:
        """Look up an order."""
        return "A kettle, delivered on 3 May, for $25.00."

    @tool(approval=True)
    async def refund(order: str, amount: float) -> str:
        """Refund an order."""
        paid.append((order, amount))
        return "Paid."

    @tool(timeout=0.05)
    async def wire(ctx: ToolContext) -> str:
        """Never says whether it acted."""
        await asyncio.Event().wait()

    support = Agent(
        "support",
        "Help the customer.",
        description="Answers questions about orders, and refunds them.",
        tools=[find_order, refund, wire],
        human_input=True,
    )
    thrifty = Agent("thrifty", budget=Budget(tokens=1, on_exhausted="wait"))

    @workflow
    async def shipping(ctx: WorkflowContext, order: str) -> Delivery:
        """Asks where a parcel should go."""
        return await ctx.ask(f"Where should {order} go?", output=Delivery)

    @workflow
    async def claims(ctx: WorkflowContext, claim: str) -> str:
        """Hands a claim to support."""
        return await ctx.call("support", claim)

    await system.start(support, thrifty, script=script, services=())
    system.agents |= {"shipping": shipping, "claims": claims}
    for service in ("llm", "tools", "agent"):
        await system.add(service)
    return paid
