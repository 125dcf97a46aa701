import asyncio

from threadline.turns import Turns


async def test_a_waiter_that_is_cancelled_before_or_after_it_is_chosen_loses_no_slot():
    turns = Turns(1)
    await turns.take("a", "t")
    early, unnoticed, chosen, last = (asyncio.create_task(turns.take("a", "t")) for _ in range(4))
    await asyncio.sleep(0)
    early.cancel()
    await asyncio.sleep(0)
    assert (turns.wanted, turns.waiting("a")) == (4, 3)

    unnoticed.cancel()
    turns.give_back()
    chosen.cancel()
    await asyncio.wait_for(last, 10)

    assert (turns.wanted, turns.waiting("a")) == (1, 0)
    turns.give_back()
    assert turns.wanted == 0
