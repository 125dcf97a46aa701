"""The events of a thread, a tree or a tenant, in the order to print them."""

import heapq
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import NamedTuple

from threadline.client import Client
from threadline.core import events as ev
from threadline.core.steps import CallAgent
from threadline.core.thread import Address
from threadline.errors import ErasedError, NotFoundError
from threadline.past.recording import Recording
from threadline.store.tail import Tail
from threadline_cli.looking.recordings import from_log


class Placed(NamedTuple):
    thread: str
    agent: str
    """Whose thread it is."""
    entry: ev.Entry


async def of_recordings(recordings: Iterable[Recording]) -> AsyncIterator[Placed]:
    """By time, with each thread's in their own order."""
    for each in heapq.merge(*map(_whole, recordings), key=lambda placed: placed.entry.at):
        yield each


async def of_thread(client: Client, thread: str, *, follow: bool) -> AsyncIterator[Placed]:
    agent = None
    async for entry in client.events(thread, follow=follow, held=True):
        assert isinstance(entry, ev.Entry)
        if agent is None and (head := await client.store.log.head(Address(client.tenant, thread))):
            agent = head.commit.agent
        yield Placed(thread, agent or "", entry)


async def of_tree(client: Client, root: str, *, follow: bool) -> AsyncIterator[Placed]:
    if not follow:
        async for each in of_recordings(await from_log(client, root, tree=True)):
            yield each
        return
    seen = {root: 0}
    """For each thread of the tree, the number of its last commit."""
    tail = Tail(client.store, client.tenant, seen.__contains__)
    await tail.skip_the_past()  # Before the tree is read, so that no commit falls between the two.
    past = await _tree_so_far(client, root)
    seen |= {child: 0 for recording in past for child in recording.children}
    seen |= {recording.address.thread: recording.commits[-1].number for recording in past}
    async for each in of_recordings(past):
        yield each
    async for thread, commit in tail.follow():
        if commit.number > seen[thread]:
            seen[thread] = commit.number
            for each in _placed(thread, commit):
                if isinstance(event := each.entry.event, ev.StepStarted) and isinstance(event.effect, CallAgent):
                    seen.setdefault(event.effect.thread, 0)
                yield each


async def of_tenant(client: Client, *, past: bool, follow: bool) -> AsyncIterator[Placed]:
    tail = Tail(client.store, client.tenant)
    if not past:
        await tail.skip_the_past()
    async for thread, commit in tail.follow() if follow else tail.catch_up():
        for each in _placed(thread, commit):
            yield each


async def _tree_so_far(client: Client, root: str) -> list[Recording]:
    try:
        return await from_log(client, root, tree=True)
    except ErasedError:
        raise
    except NotFoundError:
        return []


def _whole(recording: Recording) -> Iterator[Placed]:
    return (each for commit in recording.commits for each in _placed(recording.address.thread, commit))


def _placed(thread: str, commit: ev.Commit) -> list[Placed]:
    return [Placed(thread, commit.agent or "", entry) for entry in ev.entries(commit)]
