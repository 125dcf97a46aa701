"""Reading what a fork is made from."""

from threadline.core import deeds
from threadline.core.commands import Fork
from threadline.core.draft import Draft
from threadline.core.options import Deed
from threadline.core.thread import Address
from threadline.errors import NotFoundError
from threadline.past import forking
from threadline.past.recording import Recording
from threadline.store.log import Log


async def opening(log: Log, address: Address, fork: Fork, now: float) -> tuple[str, Draft]:
    """The agent of the fork at `address`, and its first events with the thread that they make."""
    source: Recording | None = None
    done: dict[str, list[Deed]] = {}
    async for recording in log.tree(Address(address.tenant, fork.thread)):
        if source is None:
            source = recording
            if guard := source.at(source.inherited or min(source.last, 1)).guard:  # It is a fork itself, or below one.
                done = {name: list(each) for name, each in guard.done.items()}
        for name, each in deeds.collect(event for commit in recording.commits for event in commit.events).items():
            done.setdefault(name, []).extend(each)
    if source is None or source.agent is None:
        raise NotFoundError(f"There is no thread {fork.thread!r} to fork.")
    return source.agent, forking.opening(source, done, fork, address, now)
