"""Whether a run waits for the end of a flood that was stored before it. The flood is left unfinished."""

import asyncio
import time
from typing import NamedTuple

from tests.chaos.shop import AGENT, refunds
from tests.cluster.traffic import PATIENCE
from threadline.client import Client
from threadline.core.commands import Start
from threadline.core.thread import Address

COMMANDS = 10_000
HOT_COMMANDS = 1000
"""As many runs as one thread may queue."""

AT_ONCE = 200


class Passing(NamedTuple):
    flood: int
    ahead: int
    """How many of the flood's refunds were paid before the later run had ended."""
    seconds: float

    @property
    def is_fair(self):
        return self.ahead < self.flood // 4


async def behind_a_hot_thread(trial):
    return await _behind(trial, "hot", [Address("default", "hot")] * HOT_COMMANDS)


async def behind_another_tenant(trial):
    return await _behind(trial, "flood", [Address("flood", f"t{number}") for number in range(COMMANDS)])


async def _behind(trial, name, addresses):
    store = trial.client.store
    # The flood's model calls wait until all of it is stored.
    starts = [Start(refunds(f"{name}-{n}", think_until=name), f"r{n}") for n in range(len(addresses))]
    for first in range(0, len(starts), AT_ONCE):
        batch = zip(addresses[first:], starts[first : first + AT_ONCE], strict=False)
        await asyncio.gather(*(store.inbox.send(address, AGENT, start) for address, start in batch))
    trial.shop.open_gate(name)
    began = time.monotonic()
    run = await Client(store).run(AGENT, refunds(f"after-{name}"), wait=PATIENCE)
    seconds, paid = time.monotonic() - began, sum(order.startswith(name) for order in trial.shop.ledger())
    return Passing(len(starts), paid if run.status == "completed" else len(starts), seconds)
