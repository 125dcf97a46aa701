"""A triage desk: a graph for tickets, and in threadline.yaml a receptionist for conversations."""

from typing import Literal

from pydantic import BaseModel

from threadline import Agent, App, ToolContext, tool
from threadline.patterns import Connection, When, graph


class Ticket(BaseModel):
    topic: Literal["billing", "technical"]
    is_urgent: bool
    request: str


@tool(approval=True)
def refund(order: str, amount: float, ctx: ToolContext) -> str:
    """Refund an order."""
    return f"Refunded {amount:.2f} for order {order}, under the reference {ctx.idempotency_key[:8]}."


def page(ticket: Ticket) -> None:
    print(f"Urgent: {ticket.request!r}")


sorter = Agent("sorter", "You are the sorter. Classify the ticket, and keep its every detail.", output=Ticket)
billing = Agent(
    "billing",
    "You are the cashier. Refund what was charged in error.",
    description="Deals with charges and refunds.",
    tools=[refund],
)

triage = graph(
    [sorter, billing, "technician", page],
    [
        Connection("sorter", "billing", when=When("topic", equals="billing")),
        Connection("sorter", "technician", when=When("topic", equals="technical")),
        Connection("sorter", "page", when=When("is_urgent", equals=True)),
    ],
    result=["billing", "technician"],
).named("triage", description="Answers a ticket.")

app = App(triage)
