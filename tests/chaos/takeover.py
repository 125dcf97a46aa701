"""How long a killed agent worker's runs stand still while another worker is alive, with the default lease."""

import asyncio
import time
from random import Random

from tests.chaos.shop import AGENT, Shop, commits, refunds
from tests.support.waiting import until
from threadline.core.events import StepCompleted
from threadline.settings import Settings

LEASE = Settings.model_fields["lease_seconds"].default
LIMIT = LEASE + 1
RUNS = 60
STEP_SECONDS = 0.1


def measure(folder, *, seed, kills):
    """For each run that a kill held up: the seconds from the kill until it next completed a step."""
    with Shop(folder, replicas={"agent": 2}, env={"THREADLINE_LEASE_SECONDS": str(LEASE)}) as shop:
        return asyncio.run(_measure(shop, Random(seed), kills))


async def _measure(shop, random, kills):
    delays = []
    async with shop.connect() as client:
        for number in range(kills):
            await until(lambda: shop.is_whole(client))
            delays += await _kill_one(shop, client, random, number)
            shop.stack.start_service("agent")
    return delays


async def _kill_one(shop, client, random, number):
    async def start(thread, after, step):
        await asyncio.sleep(after)
        orders = [f"{thread}-{each}" for each in range(6)]
        return await client.run(AGENT, refunds(*orders, think=step, seconds=step), thread=thread)

    # Starts are spread up to the kill, so it finds runs unclaimed, in a model call, in a tool and between steps.
    spread = random.uniform(0.5, 1.5)
    starts = [(f"kill-{number}-{n}", random.uniform(0, spread), random.uniform(0, STEP_SECONDS)) for n in range(RUNS)]
    running = asyncio.gather(*(start(*each) for each in starts))
    await asyncio.sleep(spread)
    killed_at = time.time()
    await asyncio.to_thread(shop.stack.kill, "agent", number % 2, restart=False)
    runs = await asyncio.wait_for(running, 60)
    assert {run.status for run in runs} == {"completed"}
    delays = [_delay(await commits(client, run.thread), killed_at) for run in runs]
    return [delay for delay in delays if delay is not None]


def _delay(history, killed_at):
    """None unless the thread was taken over. A claim alone is not going on: only a completed step counts."""
    taken = next((index for index, commit in enumerate(history) if commit.claims), None)
    if taken is None:
        return None
    moved = (commit.at for commit in history[taken:] if any(isinstance(each, StepCompleted) for each in commit.events))
    # A run that had ended, and lacked only its acknowledgement, was not held up.
    return next((at - killed_at for at in moved), None)
