"""Threadline on the main workload, by three paths."""

from functools import partial

import aiohttp
import msgspec

from benchmarks.load import Runner, drive
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rig import Rig, running, scalar
from benchmarks.scoring import System, take_turn

COMPARED = "Threadline, idempotent tool"
"""The peers repeat a step after a crash, so this is the path that makes the same promise."""

WAIT_SECONDS = 120


async def idempotent(plan: Plan, report: Report) -> None:
    async with running() as rig:
        await _score(COMPARED, partial(_on_the_bus, rig, "idempotent"), rig, plan, report)


async def ticketed(plan: Plan, report: Report) -> None:
    async with running() as rig:
        await _score("Threadline, ticketed tool", partial(_on_the_bus, rig, "ticketed"), rig, plan, report)


async def gateway(plan: Plan, report: Report) -> None:
    async with running() as rig, aiohttp.ClientSession(rig.stack.gateway_url) as session:
        await _score("Threadline, through the gateway", partial(_over_http, session), rig, plan, report)


async def _on_the_bus(rig: Rig, agent: str, prompt: str) -> object:
    run = await rig.client.run(agent, prompt)
    return run.error or run.output


async def _over_http(session: aiohttp.ClientSession, prompt: str) -> object:
    async with session.post("/v1/runs", json={"agent": "idempotent", "input": prompt, "wait": WAIT_SECONDS}) as reply:
        run = msgspec.json.decode(await reply.read())
    return run.get("output") or run


async def _score(name: str, run: Runner, rig: Rig, plan: Plan, report: Report) -> None:
    async with await rig.database() as database:

        async def drive_and_project(in_flight: int, seconds: float) -> list[float]:
            durations = await drive([run] * in_flight, seconds)
            await rig.projected(database)
            return durations

        count = partial(scalar, database, "select count(*) from run_records where state = 'completed'")
        system = System(name, "threadline", rig.processes(), drive_and_project, count)
        await take_turn(system, rig.model, plan, report)
