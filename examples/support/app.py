"""A shop's support agent, with approval, state, a guardrail and memory."""

from pydantic import BaseModel

from threadline import Agent, App, RunContext, ToolContext, tool
from threadline.core.values import Failure
from threadline.plugins import PatternGuardrail, Permissions, Rule
from threadline.stop import ConsecutiveErrors, Looping, MaxRounds

PRICES = {"17": 40.0, "18": 900.0}
CARD_NUMBER = r"\b(?:\d[ -]?){12,18}\d\b"


class Case(BaseModel):
    """What the thread knows for sure, whatever the model believes."""

    prices: dict[str, float] = {}
    refunded: dict[str, float] = {}


@tool(read_only=True)
async def look_up(order: str, ctx: ToolContext[Case]) -> str:
    """Find an order. It must be found before it can be refunded."""
    if order not in PRICES:
        return f"There is no order {order}."
    ctx.state.prices[order] = PRICES[order]
    return f"Order {order} cost ${PRICES[order]:.2f}."


@tool(when=lambda ctx: bool(ctx.state.prices))
async def refund(order: str, amount: float, ctx: ToolContext[Case]) -> str:
    """Pay back all or part of an order, in dollars."""
    left = ctx.state.prices.get(order, 0) - ctx.state.refunded.get(order, 0)
    if not 0 < amount <= left:
        raise ValueError(f"At most ${left:.2f} of order {order} can be refunded.")
    # A real shop calls its payment provider here, and gives it ctx.idempotency_key.
    ctx.state.refunded[order] = ctx.state.refunded.get(order, 0) + amount
    return f"Refunded ${amount:.2f} of order {order}."


def refunds_so_far(ctx: RunContext[Case]) -> str:
    return "\n".join(f"Order {order}: ${amount:.2f}" for order, amount in ctx.state.refunded.items())


def apologise(error: Failure, ctx: RunContext[Case]) -> str:
    return f"Sorry, I could not finish that. Please quote {ctx.run} if you write to us."


support = Agent(
    "support",
    "You help a shop's customers. Look an order up before you refund it. Remember their lasting wishes.",
    tools=[look_up, refund],
    state=Case,
    # Each refund then sees those before it, so two in one reply cannot pay back more than the price.
    parallel_tools=False,
    context={"Refunded in this conversation": refunds_so_far},
    plugins=[Permissions([Rule(ask="refund", when={"amount": {"gt": 50}}, reason="It is over $50.")])],
    guardrails=[PatternGuardrail(CARD_NUMBER, action="rewrite", replacement="[card number]", name="cards")],
    stop=MaxRounds(10) | Looping() | ConsecutiveErrors(3),
    memory=True,
    on_error=apologise,
)

app = App(support)
