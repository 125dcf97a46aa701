"""The shop that the demo runs. Its tool keeps its files in the folder DEMO_BANK, or else in its own."""

import asyncio
import os
from pathlib import Path

from threadline import Agent, App, ToolContext, tool

BANK = Path(os.environ.get("DEMO_BANK") or Path(__file__).parent)
LEDGER = BANK / "ledger.csv"
PAYMENT_BEGUN = BANK / "payment-begun"
BANK_ANSWERED = BANK / "bank-answered"


@tool(approval=True, timeout=60)
async def refund(order: str, amount: float, ctx: ToolContext) -> str:
    """Refund an order.

    Args:
        order: The order's number.
        amount: How much to pay back, in dollars.
    """
    PAYMENT_BEGUN.touch()
    # The demo plays a slow bank, which answers only once the agent's worker is dead.
    while not BANK_ANSWERED.exists():
        await asyncio.sleep(0.02)
    # Nothing here drops a repeat: if the tool ran twice, the ledger would have two rows.
    with LEDGER.open("a") as ledger:
        print(order, f"{amount:.2f}", ctx.idempotency_key, sep=",", file=ledger)
    return f"Refunded ${amount:.2f} for order {order}."


support = Agent(
    "support",
    instruction="You are a shop's support agent. Use the refund tool to refund an order, then confirm it briefly.",
    tools=[refund],
    max_iterations=4,
)

app = App(support)
