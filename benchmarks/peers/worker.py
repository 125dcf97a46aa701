"""One worker process of a peer. It generates its own load, so a peer pays for no queue and no ingress."""

import asyncio
import gc
import importlib
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import uvloop

from benchmarks.load import drive
from benchmarks.task import WrongResultError


@dataclass(frozen=True)
class Setup:
    form: str
    threads: bool
    """Whether to use the peer's blocking API, with a thread for each run, rather than its async one."""
    lanes: int
    connections: int
    name: str
    database_url: str
    provider_url: str


async def serve(channel: socket.socket) -> None:
    """Speaks lines of JSON: first the setup, then any number of orders for load."""
    reader, writer = await asyncio.open_connection(sock=channel)

    async def say(message: object) -> None:
        writer.write(json.dumps(message).encode() + b"\n")
        await writer.drain()

    setup = Setup(**json.loads(await reader.readline()))
    if setup.threads:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(setup.lanes))
    async with importlib.import_module(f"benchmarks.peers.{setup.form}").lanes(setup) as lanes:
        gc.freeze()  # These libraries import a great deal, which the collector would otherwise walk again and again.
        await say({})
        while line := await reader.readline():
            order = json.loads(line)
            try:
                await say({"durations": await drive(lanes[: order["in_flight"]], order["seconds"])})
            except WrongResultError as error:
                await say({"error": str(error)})


if __name__ == "__main__":
    uvloop.run(serve(socket.socket(fileno=int(sys.argv[1]))))
