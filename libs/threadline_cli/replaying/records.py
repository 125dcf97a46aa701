"""Where the records to replay come from: a file, a thread, or an agent's latest threads."""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from threadline.archive import read_recordings
from threadline.client import Client
from threadline.core.recording import Recording
from threadline.core.thread import Address
from threadline.errors import NotFoundError
from threadline.store.recent import recent_threads
from threadline_agent.runtime_agents import as_agent
from threadline_agent.team import AnyAgent

Tree = Callable[[], AsyncIterator[Recording]]
"""Reads a thread, and then those below it."""


@dataclass(frozen=True)
class Records:
    trees: list[tuple[str, Tree]]
    runtime_agents: Mapping[str, AnyAgent] = field(default_factory=dict)


def is_file(source: str) -> bool:
    try:
        return source.endswith(".jsonl") or Path(source).is_file()
    except OSError:  # A thread's name may be too long for a file's.
        return False


def of_file(path: Path) -> Records:
    """Each thread that is no other's child begins a tree."""
    recordings = {each.address: each for each in read_recordings(path)}
    below = {
        address: [child for name in each.children if (child := Address(address.tenant, name)) in recordings]
        for address, each in recordings.items()
    }

    async def tree(root: Address) -> AsyncIterator[Recording]:
        unread, seen = [root], set[Address]()
        while unread:
            if (address := unread.pop()) not in seen:
                seen.add(address)
                unread += reversed(below[address])
                yield recordings[address]

    children = {child for each in below.values() for child in each}
    if not (roots := [address for address, each in recordings.items() if each.agent and address not in children]):
        raise NotFoundError(f"{path} holds no thread to replay.")
    return Records([(root.thread, partial(tree, root)) for root in roots])


async def of_thread(client: Client, thread: str) -> Records:
    return await _of_log(client, [(await client.recording(thread)).address])


async def of_agent(client: Client, agent: str, last: int) -> Records:
    if not (addresses := await recent_threads(client.store, client.tenant, agent, last)):
        raise NotFoundError(f"The agent {agent!r} has no thread to replay.")
    return await _of_log(client, addresses)


async def _of_log(client: Client, addresses: list[Address]) -> Records:
    made = await client.store.runtime_agents.entries(client.tenant)
    trees: list[tuple[str, Tree]] = [(each.thread, partial(client.store.log.tree, each)) for each in addresses]
    return Records(trees, {name: as_agent(each.defined) for name, each in made.items()})
