"""A shop whose every side effect is counted, for replays and forks."""

import asyncio
from collections import Counter
from dataclasses import dataclass

from tests.support.provider import calls
from threadline import Agent, ToolContext, tool, workflow
from threadline.core.thread import Address
from threadline_agent.replay import replay


@dataclass
class Customer:
    tier: str = "plain"


class Shop:
    def __init__(self):
        self.done = done = Counter()

        @tool(read_only=True)
        def look_up(order: str, ctx: ToolContext) -> str:
            """Find an order."""
            return f"Order {order} cost 49 for a {ctx.state.get('tier', 'plain')} customer."

        @tool(approval=True)
        def refund(order: str, amount: int) -> str:
            """Refund an order."""
            done[f"refund {order} {amount}"] += 1
            return "Refunded."

        @tool
        def email(order: str) -> str:
            """Tell the customer."""
            done[f"email {order}"] += 1
            return "Sent."

        def book(text: str) -> int:
            done[f"book {text}"] += 1
            return done.total()

        self.tools, self.book = [look_up, refund, email], book
        self.support = support = Agent("support", "Be brief and kind.", tools=self.tools)

        @workflow(tools=[email])
        async def desk(ctx, order: str):
            ticket = (await ctx.uuid()).hex
            await ctx.step(book, order)
            await ctx.sleep(0.01)
            answer, _ = await ctx.gather(ctx.call(support, order), ctx.tool(email, order=f"copy of {order}"))
            return {"ticket": ticket, "answer": answer}

        self.desk = desk


def script(request):
    """It is told an order. It looks that up, refunds what it cost, and sends an email."""
    messages = request["messages"]
    start = max(index for index, each in enumerate(messages) if each["role"] == "user")
    order, results = (
        messages[start]["content"],
        [each["content"] for each in messages[start:] if each["role"] == "tool"],
    )
    if not results:
        return calls(("look_up", {"order": order}))
    if len(results) == 1:
        amount = 5 if request["model"] == "stingy" else int(results[0].split()[3])
        return calls(("refund", {"order": order, "amount": amount}), ("email", {"order": order}))
    return " ".join(results)


async def approving(client, run, approve=True):
    """Gives the run at its end, and the items that it waited for."""
    items = []
    async with asyncio.timeout(30):
        while not run.has_ended:
            items += run.waiting[:1]
            if run.waiting:
                await client.answer(run.thread, run.waiting[0].id, approve=approve)
            run = await client.get(run.thread, run.id, wait=None)
    return run, items


async def tree_of(system, thread):
    return [each async for each in system.store.log.tree(Address("default", thread))]


async def replayed(system, thread, *agents, **options):
    """Against these agents, or else those that are deployed."""
    if agents:
        system.deploy(*agents)
    return await replay(await tree_of(system, thread), system.agents, **options)
