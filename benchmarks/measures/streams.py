"""What one gateway needs to hold thousands of streams, each on a thread of its own."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import aiohttp
import msgspec

from benchmarks.load import for_each
from benchmarks.meters import cpu_seconds, peak_resident_mb
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import running
from benchmarks.task import Task, require

Frames = AsyncIterator[dict[str, Any]]
Follow = Callable[[aiohttp.ClientSession, str, AsyncExitStack], Awaitable[Frames]]

OPEN_STREAMS = "threadline_gateway_open_streams "


async def sse(plan: Plan, report: Report) -> None:
    await _measure(plan, report, f"{plan.streams:,} SSE streams", _over_sse)


async def websockets(plan: Plan, report: Report) -> None:
    await _measure(plan, report, f"{plan.streams:,} WebSockets", _over_websocket)


async def _measure(plan: Plan, report: Report, about: str, follow: Follow) -> None:
    streams: dict[Task, Frames] = {}
    async with running() as rig, _session(rig.stack.gateway_url) as session, AsyncExitStack() as exits:

        async def open_stream(task: Task) -> None:
            streams[task] = await follow(session, task.key, exits)

        await for_each((Task(calls=0) for _ in range(plan.streams)), open_stream, plan.in_flight)
        (gateway,) = rig.stack.pids("gateway")
        await _run_on_each(session, streams, plan.in_flight)
        await asyncio.sleep(plan.seconds)  # Until the last feeds rest.
        idle = await _share_of_a_core(gateway, 3 * plan.seconds)
        held, peak = await _open_streams(session), peak_resident_mb(gateway)

    require(held == plan.streams, f"Of {about}, {held:,.0f} were still open at the end.")
    report.add(f"{about}: peak memory of the gateway", "MB", [peak], Target("under", 400))
    report.add(f"{about}: CPU of the gateway while they are quiet", "% of a core", [100 * idle])


def _session(url: str) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(url, connector=connector, raise_for_status=True, timeout=aiohttp.ClientTimeout())


async def _over_sse(session: aiohttp.ClientSession, thread: str, exits: AsyncExitStack) -> Frames:
    opening = session.get(f"/v1/threads/{thread}/events", headers={"Accept": "text/event-stream"})
    stream = await exits.enter_async_context(opening)
    return (msgspec.json.decode(line[6:]) async for line in stream.content if line.startswith(b"data: "))


async def _over_websocket(session: aiohttp.ClientSession, thread: str, exits: AsyncExitStack) -> Frames:
    socket = await session.ws_connect("/v1/ws")  # Closing the session closes them all at once.
    await socket.send_json({"type": "follow", "thread": thread})
    messages: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def read() -> None:  # All the while, since only reading answers the gateway's pings.
        async for message in socket:
            messages.put_nowait(msgspec.json.decode(message.data))

    async def frames() -> Frames:
        while True:
            message = await messages.get()
            yield message.get("event", message)

    exits.callback(asyncio.create_task(read()).cancel)
    return frames()


async def _run_on_each(session: aiohttp.ClientSession, streams: dict[Task, Frames], at_once: int) -> None:
    async def run(task: Task) -> None:
        start = {"agent": "idempotent", "input": task.prompt, "thread": task.key}
        (await session.post("/v1/runs", json=start)).release()
        ids = []
        async for frame in streams[task]:
            ids += [frame["id"]] if "id" in frame else []
            if frame["type"] in ("run.completed", "run.failed", "problem"):
                task.check(frame.get("output", frame))
                require(ids == list(range(1, len(ids) + 1)), f"A stream gave the events {ids}.")
                return
        require(False, "A stream ended before its run did.")

    await for_each(streams, run, at_once)


async def _share_of_a_core(pid: int, seconds: float) -> float:
    before, began = cpu_seconds(pid), time.monotonic()
    await asyncio.sleep(seconds)
    return (cpu_seconds(pid) - before) / (time.monotonic() - began)


async def _open_streams(session: aiohttp.ClientSession) -> float:
    async with session.get("/metrics") as reply:
        lines = (await reply.text()).splitlines()
    return next(float(line.removeprefix(OPEN_STREAMS)) for line in lines if line.startswith(OPEN_STREAMS))
