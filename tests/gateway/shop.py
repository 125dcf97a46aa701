"""The agents that other systems' clients talk to."""

import json
import threading
from dataclasses import dataclass, field

from pydantic import BaseModel

from tests.support.provider import Error, Reply, calls, cut_off
from threadline import workflow
from threadline.agents import Agent
from threadline.tools import tool


class Line(BaseModel):
    item: str
    count: int


class Order(BaseModel):
    lines: list[Line]


class Bill(BaseModel):
    total: int
    lines: list[Line]


class Delivery(BaseModel):
    street: str
    floor: int


@dataclass
class Shop:
    """`go_on` lets a slow reply go past its first word."""

    paid: list = field(default_factory=list)
    go_on: threading.Event = field(default_factory=threading.Event)

    def script(self, request):
        last = request["messages"][-1]
        said = last["content"] if isinstance(last["content"], str) else "A picture"
        if last["role"] == "tool":
            return {
                "Tipped slowly": Reply(["Tipped ", self.go_on, "at last."]),
                "Tipped badly": Error(400, "The model broke."),
                "Red": calls(("ask_human", {"question": "Which size?"})),
            }.get(said, f"Heard: {said}")
        if said.startswith("Tip "):
            return calls(("tip", {"how": said[4:]}), text="One moment.")
        return {
            "Refund": calls(("refund", {"order": 17})),
            "Ask": calls(("ask_human", {"question": "Which colour?"})),
            "Slow": Reply(["First ", self.go_on, "and last."]),
            "Think": Reply("Done.", reasoning="Hmm."),
            "Ramble": cut_off("And so"),
            "JSON": json.dumps({"item": "tea", "count": 2}),
        }.get(said, f"You said: {said}")


async def open_shop(system):
    shop = Shop()

    @tool(approval=True)
    async def refund(order: int) -> str:
        """Refund an order."""
        shop.paid.append(order)
        return "Paid"

    @tool
    async def tip(how: str) -> str:
        """Pay a tip."""
        shop.paid.append("tip")
        return f"Tipped {how}"

    @workflow
    async def bill(ctx, order: Order) -> Bill:
        """Add up an order."""
        return Bill(total=sum(line.count for line in order.lines), lines=order.lines)

    @workflow
    async def deliver(ctx, parcel: str) -> str:
        place = await ctx.ask("Where to?", output=Delivery)
        return f"{parcel} to {place.street}, floor {place.floor}"

    support = Agent("support", description="Helps customers.", tools=[refund, tip], human_input=True)
    await system.start(support, bill, deliver, Agent("front desk"), script=shop.script)
    return shop
