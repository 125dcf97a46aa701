"""Measures what a run and a thread cost to keep, for docs/operations.md: `python -m tests.deploy.sizes`."""

import asyncio
import json
import random
import string
import tempfile
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL

import nats
import psutil
import psycopg

import threadline
from tests.support.provider import ScriptedProvider, calls
from threadline.postgres.tables import end_of_log
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.ports import free_port
from threadline_cli.stack.supervisor import LocalStack

RUNS = 400
THREADS = 200_000
APP = '''
from threadline import Agent, App, tool
import random, string

@tool(idempotent=True)
def look_up(size: int) -> str:
    """Find something."""
    return "".join(random.choices(string.ascii_lowercase + " ", k=size))

app = App(Agent("clerk", "Help.", tools=[look_up]))
'''
# The threads' names, then how many tool calls a run makes, and the bytes of each result, the input and the answer.
SHAPES = {
    "One model call, on a new thread": ("a", 0, 0, 10, 10),
    "The same, as a thread's second run": ("a", 0, 0, 10, 10),
    "One model call, with an input of 1 KB": ("b", 0, 0, 1000, 10),
    "One model call, with an answer of 1 KB": ("c", 0, 0, 10, 1000),
    "Five model calls and four tool calls": ("d", 4, 10, 10, 10),
    "The same, with results of 1 KB": ("e", 4, 1000, 10, 10),
}
POSITION = "select sequence from progress where stream = 'log'"
TABLES = """select sum(pg_total_relation_size(oid)) from pg_class
            where relnamespace = 'threadline'::regnamespace and relkind = 'r'"""


def text(size):
    return "".join(random.choices(string.ascii_lowercase + " ", k=size))


async def disks(folder):
    shape = []

    def script(request):
        _, tools, result, _, answer = shape
        done = sum(each["role"] == "tool" for each in request["messages"])
        return calls(("look_up", {"size": result})) if done < tools else text(answer)

    async def run(number):
        async with turns:
            ended = await client.run("clerk", text(shape[3]), thread=f"{shape[0]}{number:031}")
        assert ended.status == "completed", ended

    async def sizes():
        while database.execute(POSITION).fetchone()[0] < await end_of_log(client.store):
            await asyncio.sleep(0.1)
        database.execute("vacuum")
        streams = [
            each for name in ("LOG", "BLOBS", "SNAPSHOTS") for each in folder.rglob(f"threadline_{name}/msgs/*.blk")
        ]
        return sum(each.stat().st_size for each in streams), int(database.execute(TABLES).fetchone()[0])

    turns = asyncio.Semaphore(16)
    with ScriptedProvider(script) as provider:
        (folder / "app.py").write_text(APP)
        config = {"default_model": "generic.scripted", "generic": {"base_url": provider.base_url}}
        (folder / "threadline.yaml").write_text(json.dumps(config))
        with LocalStack(folder) as stack, closing(psycopg.connect(stack.database_url, autocommit=True)) as database:
            async with threadline.connect(stack.nats_url) as client:
                for name, shape[:] in {"(warm-up)": ("w", 4, 10, 10, 10), **SHAPES}.items():
                    before = await sizes()
                    await asyncio.gather(*map(run, range(RUNS)))
                    log, tables = ((new - old) / RUNS / 1000 for new, old in zip(await sizes(), before, strict=True))
                    print(f"| {name} | {log:.1f} KB | {tables:.1f} KB |", flush=True)


async def ignore(error):
    """The server is still starting."""


async def memory(folder, threads):
    """Of a NATS server that has just started, with as many messages spread over that many threads."""
    port = free_port()
    command = [programs.nats_server(), "--jetstream", "--store_dir", folder, "--addr", "127.0.0.1", "--port", str(port)]
    for is_filling in (True, False):
        server = Child(command, stderr=DEVNULL)
        try:
            async with await nats.connect(f"127.0.0.1:{port}", error_cb=ignore) as bus:
                streams = bus.jetstream(timeout=60)
                if is_filling:
                    await streams.add_stream(name="LOG", subjects=["threadline.log.*.*"])
                    for number in range(THREADS):
                        send = bus.publish if (number + 1) % 1000 else streams.publish
                        await send(
                            f"threadline.log.default.{random.Random(number % threads).randbytes(16).hex()}", b"{}"
                        )
                assert (await streams.stream_info("LOG")).state.messages == THREADS
                resident = psutil.Process(server.pid).memory_info().rss
        finally:
            server.stop(30)
    return resident


async def main():
    with tempfile.TemporaryDirectory() as top:
        one, many = [await memory(Path(top, str(threads)), threads) for threads in (1, THREADS)]
        print(f"NATS's memory for each thread: {(many - one) / THREADS:.0f} bytes", flush=True)
        (app := Path(top, "app")).mkdir()
        await disks(app)


if __name__ == "__main__":
    asyncio.run(main())
