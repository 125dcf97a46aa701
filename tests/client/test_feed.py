from threadline.agents import Agent
from threadline.client.feed import RESTING_POLLS, Feed
from threadline.core.thread import Address


async def test_a_resting_feed_seldom_asks_the_log_and_still_finds_what_it_was_not_told(system):
    await system.start(Agent("a"))
    feed = Feed(system.store, Address("default", "t"), rests=True)  # It never subscribes, so it is told nothing.

    async def polls(count):
        return [bool([each async for each in feed.next(0.001)]) for _ in range(count)]

    assert await polls(RESTING_POLLS) == [False] * RESTING_POLLS
    await system.client.run("a", "Hi", thread="t")
    assert await polls(RESTING_POLLS) == [False] * (RESTING_POLLS - 1) + [True]
