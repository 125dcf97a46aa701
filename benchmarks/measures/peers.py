"""The peers on the main workload, each with two worker processes and a fresh Postgres."""

import asyncio
import json
import math
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import psycopg

from benchmarks import peer_environment
from benchmarks.model import ROOT, running_model
from benchmarks.plan import Plan
from benchmarks.report import Form, Report
from benchmarks.rig import scalar, scratch_folder
from benchmarks.scoring import MODEL_CALLS, System, take_turn
from benchmarks.task import Task, require
from threadline_cli.stack.child import Child
from threadline_cli.stack.servers import PostgresServer

WORKERS = 2
STEPS = MODEL_CALLS + Task.calls
MAX_LINE_BYTES = 64 * 1024 * 1024

# A run counts only if its steps were recorded too, which shows that the peer was being as durable as Threadline.
DBOS_RUNS = f"""
    select count(*) from dbos.workflow_status run where status = 'SUCCESS'
    and (select count(*) from dbos.operation_outputs step where step.workflow_uuid = run.workflow_uuid) >= {STEPS}
"""
LANGGRAPH_RUNS = f"select count(*) from (select 1 from checkpoints group by thread_id having count(*) > {STEPS}) runs"


@dataclass(frozen=True)
class Peer:
    name: str
    form: Form
    module: str
    count_runs: str
    threads: bool = False


PEERS = {
    "dbos": Peer("DBOS loop, threads", "hand-written", "dbos_loop", DBOS_RUNS, threads=True),
    "dbos-async": Peer("DBOS loop, async", "hand-written", "dbos_loop", DBOS_RUNS),
    "langgraph": Peer("LangGraph loop, threads", "hand-written", "langgraph_loop", LANGGRAPH_RUNS, threads=True),
    "langgraph-async": Peer("LangGraph loop, async", "hand-written", "langgraph_loop", LANGGRAPH_RUNS),
    "pydantic-ai": Peer("Pydantic AI on DBOS", "usual", "dbos_pydantic_ai", DBOS_RUNS),
    "create-agent": Peer("LangChain create_agent, threads", "usual", "langgraph_agent", LANGGRAPH_RUNS, threads=True),
    "create-agent-async": Peer("LangChain create_agent, async", "usual", "langgraph_agent", LANGGRAPH_RUNS),
}


@dataclass(frozen=True)
class Worker:
    pid: int
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, **order: object) -> dict[str, Any]:
        self.writer.write(json.dumps(order).encode() + b"\n")
        reply: dict[str, Any] = json.loads(await self.reader.readline() or '{"error": "Its worker died. See above."}')
        require("error" not in reply, str(reply.get("error")))
        return reply


async def measure(peer: Peer, plan: Plan, report: Report) -> None:
    report.setting["Peers"] = peer_environment.versions()
    report.setting["Peers' workers"] = f"{WORKERS}, each with {plan.peer_connections} connections to Postgres"
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(PostgresServer(stack.enter_context(scratch_folder())))
        model = stack.enter_context(running_model())
        workers = [await stack.enter_async_context(_worker()) for _ in range(WORKERS)]
        for number, worker in enumerate(workers):  # In turn, since the first creates the tables.
            await worker.ask(
                form=peer.module,
                threads=peer.threads,
                lanes=math.ceil(plan.in_flight / WORKERS),
                connections=plan.peer_connections,
                name=f"worker-{number}",
                database_url=postgres.url,
                provider_url=model.url,
            )
        database = await stack.enter_async_context(await psycopg.AsyncConnection.connect(postgres.url, autocommit=True))
        processes = {"workers": [worker.pid for worker in workers], "postgres": [postgres.pid]}
        count = partial(scalar, database, peer.count_runs)
        await take_turn(System(peer.name, peer.form, processes, partial(_drive, workers), count), model, plan, report)


async def _drive(workers: list[Worker], in_flight: int, seconds: float) -> list[float]:
    shares = [len(range(number, in_flight, len(workers))) for number in range(len(workers))]
    orders = (worker.ask(in_flight=share, seconds=seconds) for worker, share in zip(workers, shares, strict=True))
    return [duration for reply in await asyncio.gather(*orders) for duration in reply["durations"]]


@asynccontextmanager
async def _worker() -> AsyncIterator[Worker]:
    ours, theirs = socket.socketpair()
    with theirs:
        command = [str(peer_environment.python()), "-m", "benchmarks.peers.worker", str(theirs.fileno())]
        child = Child(command, cwd=ROOT, env=peer_environment.VARIABLES, pass_fds=[theirs.fileno()])
    try:
        reader, writer = await asyncio.open_connection(sock=ours, limit=MAX_LINE_BYTES)
        with closing(writer):
            yield Worker(child.pid, reader, writer)
    finally:
        child.kill()
