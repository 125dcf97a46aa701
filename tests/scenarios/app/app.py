"""Tools that write to a ledger, and then wait until the test opens their gate."""

import asyncio
import json
import os
from pathlib import Path

from threadline import Agent, App, ToolContext, tool

FOLDER = Path(os.environ["SCENARIO_FOLDER"])


def record(ctx):
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"thread": ctx.thread, "key": ctx.idempotency_key}) + "\n")


@tool
async def refund(ctx: ToolContext, seconds: float = 0, gate: str = "") -> str:
    record(ctx)
    await asyncio.sleep(seconds)
    while gate and not (FOLDER / gate).exists():
        await asyncio.sleep(0.02)
    return "refunded"


@tool(idempotent=True)
async def keyed_refund(ctx: ToolContext, gate: str) -> str:
    return await refund(ctx, gate=gate)


@tool
def give(ctx: ToolContext, value: dict | str, times: int = 1):
    record(ctx)
    return value * times if isinstance(value, str) else value


app = App(Agent("support", model="generic.scripted", tools=[refund, keyed_refund, give]))
