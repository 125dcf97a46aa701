"""Reading one thread's inbox while many other commands wait. These reads have a wildcard in their subject."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from statistics import median

import threadline
from benchmarks.load import for_each
from benchmarks.plan import Plan
from benchmarks.report import Report
from benchmarks.rig import scratch_folder
from benchmarks.task import Task, require
from threadline.core.commands import Start
from threadline.core.thread import Address
from threadline.store import Store
from threadline.store.registry import AgentInfo
from threadline.store.subjects import DEFAULT_TENANT
from threadline_cli.stack.servers import NatsServer

AGENT = "idempotent"
READS = 25
"""In each repeat, of threads from one end of the backlog to the other."""


async def measure(plan: Plan, report: Report) -> None:
    async with _store_with_no_workers() as store:
        addresses = [Address(DEFAULT_TENANT, f"thread-{Task().key}") for _ in range(plan.backlog)]
        sequences: dict[Address, int] = {}

        async def send(address: Address) -> None:
            sequences[address] = await store.inbox.send(address, AGENT, Start(Task().prompt, "run"))

        async def pending(address: Address) -> bool:
            found = store.inbox.pending(address, AGENT, 0, sequences[address])  # An owner's delivery says how far.
            return [command.sequence async for command in found] == [sequences[address]]

        async def summarise(address: Address) -> bool:
            return [command.sequence async for command in store.inbox.summarise(address)] == [sequences[address]]

        async def newest(agent: str | None, address: Address) -> bool:
            return await store.inbox.newest(address, agent) == sequences[address]

        async def newest_of_none(address: Address) -> bool:
            return await store.inbox.newest(Address(address.tenant, f"{address.thread}-empty"), AGENT) == 0

        async def exact(address: Address) -> bool:
            found = await store.bus.last(store.subjects.INBOX, store.subjects.inbox(address, AGENT, "command"))
            return found is not None and found.sequence == sequences[address]

        await for_each(addresses, send, plan.in_flight)
        reads: dict[str, Callable[[Address], Awaitable[bool]]] = {
            "`pending` as an owner": pending,
            "`summarise` as a client": summarise,
            "`newest` as an owner": partial(newest, AGENT),
            "`newest` for any agent": partial(newest, None),
            "`newest` of an empty inbox": newest_of_none,
            "a read with no wildcard": exact,
        }
        stride = max(plan.repeats, len(addresses) // READS)
        for name, read in reads.items():
            medians = [median([await _time(read, each) for each in addresses[n::stride]]) for n in range(plan.repeats)]
            report.add(f"Backlog of {plan.backlog:,}: {name}", "ms", medians)


@asynccontextmanager
async def _store_with_no_workers() -> AsyncIterator[Store]:
    with scratch_folder() as folder, NatsServer(folder) as nats:
        async with threadline.connect(nats.url) as client:
            await client.store.declare()
            await client.store.registry.register(AgentInfo(AGENT))
            yield client.store


async def _time(read: Callable[[Address], Awaitable[bool]], address: Address) -> float:
    began = time.monotonic()
    require(await read(address), f"A read of the inbox of {address.thread} gave something other than what was sent.")
    return 1000 * (time.monotonic() - began)
