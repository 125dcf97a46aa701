"""Sends the letters in a thread's outbox."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from threadline.core.commands import Letter, Returned, Spawn
from threadline.core.letters import signed
from threadline.core.messages import NO_USAGE
from threadline.core.steps import Ending
from threadline.core.thread import Address
from threadline.core.values import Failure
from threadline.errors import ErasedError
from threadline.store import Store
from threadline.tasks import persist

MAX_LETTERS_PER_COMMIT = 256
"""So that a wide fan-out does not keep its owner from hearing a cancel."""


async def send(store: Store, tenant: str, sender: str, letters: Sequence[Letter]) -> list[Returned]:
    """Those to one thread go in order. Gives the end of each child whose agent is unknown or stopped."""
    returned: list[Returned] = []

    async def send_in_turn(letters: list[Letter]) -> None:
        for letter in letters:
            address, content = Address(tenant, letter.thread), signed(letter, sender).content
            if isinstance(content, Spawn) and (why := await persist(partial(_refusal, store, address, letter.agent))):
                parent = content.parent
                returned.append(Returned(parent.run, parent.step, Ending("failed", error=why), NO_USAGE))
            elif await persist(partial(store.registry.knows, letter.agent, tenant)):
                await persist(partial(store.inbox.send, address, letter.agent, content))

    by_thread: dict[str, list[Letter]] = {}
    for letter in letters:
        by_thread.setdefault(letter.thread, []).append(letter)
    await asyncio.gather(*map(send_in_turn, by_thread.values()))
    return returned


async def _refusal(store: Store, child: Address, agent: str) -> Failure | None:
    """None if an earlier owner sent the letter before the agent was stopped, since that child is under way."""
    refusal = await store.registry.refusal(agent, child.tenant)
    if refusal is None or await store.inbox.newest(child, agent):
        return None
    with suppress(ErasedError):
        if await store.log.head(child):
            return None
    return refusal
