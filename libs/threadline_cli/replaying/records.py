"""Where the records to replay come from: a file, a thread, or an agent's latest threads."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from threadline.archive import read_recordings
from threadline.client import Client
from threadline.core.thread import Address
from threadline.errors import ErasedError, NotFoundError
from threadline.past.recording import Recording
from threadline.store.recent import Glimpse, completed, recent_threads
from threadline_agent.runtime_agents import as_agent
from threadline_agent.team import AnyAgent
from threadline_cli.looking.recordings import below

Tree = AsyncIterator[Recording]
"""A thread, and then those below it."""


@dataclass(frozen=True)
class Records:
    trees: AsyncIterator[tuple[str, Tree]]
    most: int
    runtime_agents: Mapping[str, AnyAgent] = field(default_factory=dict)


def of_file(path: Path) -> Records:
    """Each thread that is no other's child begins a tree."""
    recordings = {each.address: each for each in read_recordings(path)}
    children = {Address(address.tenant, name) for address, each in recordings.items() for name in each.children}
    if not (roots := [address for address, each in recordings.items() if each.agent and address not in children]):
        raise NotFoundError(f"{path} holds no thread to replay.")

    async def tree(root: Address) -> Tree:
        for recording in below(root, recordings):
            yield recording

    async def trees() -> AsyncIterator[tuple[str, Tree]]:
        for root in roots:
            yield root.thread, tree(root)

    return Records(trees(), len(roots))


async def of_thread(client: Client, thread: str) -> Records:
    async def trees() -> AsyncIterator[tuple[str, Tree]]:
        yield thread, _in_log(client, await client.recording(thread))

    return Records(trees(), 1, await runtime_agents(client))


async def of_agent(client: Client, agent: str, last: int) -> Records:
    async def trees() -> AsyncIterator[tuple[str, Tree]]:
        async for glimpse in recent_threads(client.store, client.tenant, agent, last):
            if found := await tree_of(client, glimpse):
                yield found

    return Records(trees(), last, await runtime_agents(client))


async def tree_of(client: Client, glimpse: Glimpse) -> tuple[str, Tree] | None:
    """None if it has been erased."""
    recording = await completed(client.store, glimpse)
    return None if recording is None else (recording.address.thread, _in_log(client, recording))


async def _in_log(client: Client, root: Recording) -> Tree:
    yield root
    for child in root.children:
        with suppress(ErasedError):
            async for recording in client.store.log.tree(Address(client.tenant, child)):
                yield recording


async def runtime_agents(client: Client) -> dict[str, AnyAgent]:
    made = await client.store.runtime_agents.entries(client.tenant)
    return {name: as_agent(each.defined) for name, each in made.items()}
