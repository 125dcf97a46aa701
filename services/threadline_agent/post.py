"""Sends the letters in a thread's outbox."""

import asyncio
from collections.abc import Sequence
from functools import partial

from threadline.core.commands import Letter, Returned, Spawn
from threadline.core.letters import signed
from threadline.core.messages import NO_USAGE
from threadline.core.steps import Ending
from threadline.core.thread import Address
from threadline.core.values import Failure
from threadline.store import Store
from threadline.tasks import persist

MAX_LETTERS_PER_COMMIT = 256
"""So that a wide fan-out does not keep its owner from hearing a cancel."""


async def send(store: Store, tenant: str, sender: str, letters: Sequence[Letter]) -> list[Returned]:
    """Those to one thread go in order. Gives the end of each child that cannot start, since its agent is unknown."""
    returned: list[Returned] = []

    async def send_in_turn(letters: list[Letter]) -> None:
        for letter in letters:
            if await persist(partial(store.registry.knows, letter.agent)):
                address, content = Address(tenant, letter.thread), signed(letter, sender).content
                await persist(partial(store.inbox.send, address, letter.agent, content))
            elif isinstance(letter.content, Spawn):
                parent, why = (
                    letter.content.parent,
                    await persist(partial(store.registry.explain_unknown, letter.agent)),
                )
                returned.append(
                    Returned(parent.run, parent.step, Ending("failed", error=Failure("not_found", why)), NO_USAGE)
                )

    by_thread: dict[str, list[Letter]] = {}
    for letter in letters:
        by_thread.setdefault(letter.thread, []).append(letter)
    await asyncio.gather(*map(send_in_turn, by_thread.values()))
    return returned
