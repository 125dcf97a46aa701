"""How long a token takes from the provider to a client. Each token is the time at which the provider wrote it."""

import time
from collections.abc import AsyncIterator
from statistics import median, quantiles

import aiohttp
import msgspec

from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import Rig, running
from benchmarks.task import Task, require
from threadline.calls import Delta

PAUSE_SECONDS = 0.01
WARM_UP_TOKENS = 5


async def measure(plan: Plan, report: Report) -> None:
    async with running() as rig:
        for path, follow in (("on the bus", _on_the_bus), ("through the gateway", _over_sse)):
            repeats = []
            for count in (WARM_UP_TOKENS, *[plan.tokens] * plan.repeats):
                task = Task(tokens=count, delay=PAUSE_SECONDS)
                repeats.append(await _delays(rig, task, follow(rig, task)))
            del repeats[0]
            report.add(f"Token delay {path}, median", "ms", list(map(median, repeats)), Target("under", 5))
            tails = [quantiles(delays, n=100, method="inclusive")[-1] for delays in repeats]
            report.add(f"Token delay {path}, 99th percentile", "ms", tails)


async def _delays(rig: Rig, task: Task, pieces: AsyncIterator[str]) -> list[float]:
    arrivals = [(time.monotonic(), piece) async for piece in pieces]
    run = await rig.client.get(task.key, task.key)
    require("".join(piece for _, piece in arrivals) == run.output, "The tokens do not add up to the run's output.")
    delays = [1000 * (at - float(token)) for at, piece in arrivals for token in piece.split()]
    require(len(delays) == task.tokens, f"{len(delays)} of {task.tokens} tokens arrived.")
    return delays


async def _on_the_bus(rig: Rig, task: Task) -> AsyncIterator[str]:
    async for update in rig.client.stream("idempotent", task.prompt, thread=task.key, id=task.key):
        if isinstance(update, Delta):
            yield update.text


async def _over_sse(rig: Rig, task: Task) -> AsyncIterator[str]:
    events = f"/v1/threads/{task.key}/events?run={task.key}"
    async with (
        aiohttp.ClientSession(rig.stack.gateway_url, raise_for_status=True) as session,
        session.get(events, headers={"Accept": "text/event-stream"}) as stream,
    ):
        start = {"agent": "idempotent", "input": task.prompt, "thread": task.key, "id": task.key}
        (await session.post("/v1/runs", json=start)).release()
        async for line in stream.content:
            if line.startswith(b"data: ") and (frame := msgspec.json.decode(line[6:]))["type"] == "delta":
                yield frame["text"]
