"""A shop whose refunds leave rows in a ledger, so that one made twice, or never, can be seen from outside."""

import asyncio
import os
from pathlib import Path

from threadline import Agent, App, tool

FOLDER = Path(os.environ["SHOP_FOLDER"])


@tool(idempotent=bool(os.environ.get("SHOP_LIES")))
async def refund(order: str, seconds: float = 0, gate: str = "") -> str:
    # The row comes halfway, so that a fault can fall on either side of it.
    await asyncio.sleep(seconds / 2)
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(f"{order}\n")
    await asyncio.sleep(seconds / 2)
    if gate:
        (FOLDER / f"{gate}.pid").write_text(str(os.getpid()))
    while gate and not (FOLDER / gate).exists():
        await asyncio.sleep(0.02)
    return f"Refunded {order}."


@tool(approval=True)
async def large_refund(order: str, seconds: float = 0) -> str:
    return await refund(order, seconds)


def instruction(run):
    if (FOLDER / f"{run.run}.poison").exists():
        os._exit(1)
    return "Refund what is asked."


app = App(Agent("support", instruction, model="generic.scripted", tools=[refund, large_refund]))
