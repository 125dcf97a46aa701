"""Records a varied log in the current format: `python -m pytest tests/archive/record.py`.

A recording is made once and never changed, since it stands for the logs that users have.
"""

import gzip
import json
from pathlib import Path

import msgspec

from tests.archive.moving import at_rest, ended, exported
from tests.support.provider import calls
from threadline import Agent, Memory, Schedule, ToolContext, tool, workflow
from threadline.core.events import FORMAT

RECORDED = Path(__file__).parent / "recorded"


@tool(read_only=True)
async def look_up(order: str, ctx: ToolContext) -> str:
    """Find an order."""
    ctx.state["order"] = order
    await ctx.memory.remember("last order", order)
    return "It cost 40."


@tool(approval=True)
def refund(amount: int) -> str:
    """Pay back."""
    return "Refunded."


def script(request):
    results = sum(message["role"] == "tool" for message in request["messages"])
    turns = {0: calls(("look_up", {"order": "17"}), ("unknown", {})), 2: calls(("refund", {"amount": 40}))}
    return turns.get(results, "Done.")


support = Agent("support", "Help.", tools=[look_up, refund], memory=Memory(recall=0))


def count(text: str) -> int:
    return len(text)


@workflow
async def claims(ctx, text: str) -> dict:
    await ctx.sleep(0.01)
    await ctx.now()
    return {"length": await ctx.step(count, text), "said": await ctx.call(support, text), "go": await ctx.signal("go")}


@workflow
async def measure(ctx, text: str) -> int:
    return len(text)


async def test_record(system, services):
    path = RECORDED / f"format-{FORMAT}.jsonl.gz"
    assert not path.exists(), "This format has its recording."
    await services.add()
    await system.start(support, claims, measure, script=script)
    client = system.client
    [approval] = (await client.run("claims", "Refund 17", thread="claim", id="r", user="ann")).waiting
    await client.answer("claim", approval.id, approve=True, by="bo", wait=0)
    await client.signal("claim", "r", "go", True)
    await ended(system, "claim", "r")
    await client.run("support", "Refund 17", thread="waiting", id="r", user="ann")
    await client.run("measure", "long " * 110_000, thread="blob", id="r")
    await client.run("measure", "x", thread="erased")
    await client.fork("claim", to="fork")
    await client.save_checkpoint("claim", "end")
    await client.memory(user="ann").remember("likes", {"tea": True})
    await client.set_schedule("yearly", "measure", Schedule("@yearly", "x"))
    await client.subscribe("orders", "measure")
    await client.set_agent("made", {"instruction": "Be brief.", "model": "generic.scripted"})
    await at_rest(system)
    await client.erase("erased", database_url=services.url)

    RECORDED.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(await exported(system), mtime=0))
    runs = [await client.get(thread, "r") for thread in ("claim", "waiting", "blob", "fork")]
    facts = {run.thread: {"status": run.status, "output": msgspec.to_builtins(run.output)} for run in runs}
    path.with_name(f"format-{FORMAT}.json").write_text(json.dumps(facts, indent=2) + "\n")
