"""Seeded compositions, run by the real agent service on the in-memory bus."""

import random

import pytest

import threadline_agent.service
from threadline import App, Client, function, workflow
from threadline.bus.memory import MemoryBus
from threadline.bus.memory_server import MemoryServer
from threadline.composition import cond, counted, pipeline
from threadline.core import events as ev
from threadline.core.steps import Compute
from threadline.failures import ProcessingError
from threadline.store import Store

SEEDS = range(25)


def arithmetic(chance):
    times, plus = chance.randint(2, 9), chance.randint(1, 9)
    return lambda number: (number * times + plus) % 1009


def composition(chance, depth=2):
    if depth == 0:
        change, unlucky = arithmetic(chance), chance.randrange(13)

        def leaf(number: int) -> int:
            if number % 13 == unlucky:
                raise ProcessingError(f"{number} is unlucky.", retryable=True)
            return change(number)

        return function(leaf)
    a, b = (composition(chance, chance.randrange(depth)) for _ in "ab")
    return chance.choice(
        [
            a >> b,
            a.map(arithmetic(chance)),
            a.or_else(b),
            a.retry(counted(1)),
            # Were one branch to fail, timing would decide how far the other had got.
            a.catch(lambda error: 0).zip_with(b.catch(lambda error: 1), lambda x, y: x - y),
            cond(lambda number: number % 2 == 0, a, b),
        ]
    )


LAWS = {
    "then is associative": lambda a, b, c, f, g: ((a >> b) >> c, a >> (b >> c)),
    "a pipeline is then": lambda a, b, c, f, g: (pipeline(a, b, c), a.then(b).then(c)),
    "map composes": lambda a, b, c, f, g: (a.map(f).map(g), a.map(lambda x: g(f(x)))),
    "map keeps identity": lambda a, b, c, f, g: (a.map(lambda x: x), a),
    "map moves over then": lambda a, b, c, f, g: ((a >> b).map(f), a >> b.map(f)),
    "or_else is associative": lambda a, b, c, f, g: (a.or_else(b).or_else(c), a.or_else(b.or_else(c))),
}


@pytest.mark.parametrize("law", LAWS)
async def test_both_sides_have_the_same_outcome_and_record_the_same_steps(law):
    sides = {}
    for seed in SEEDS:
        chance = random.Random(seed)
        sides[seed] = LAWS[law](*(composition(chance) for _ in "abc"), arithmetic(chance), arithmetic(chance))

    @workflow
    async def side(ctx, which: tuple[int, int]):
        return await ctx.call(sides[which[0]][which[1]], which[0])

    async def record(*which):
        run = await client.run("side", which)
        events = [entry.event async for entry in client.events(run.thread)]
        steps = [each for each in events if isinstance(each, ev.StepStarted) and isinstance(each.effect, Compute)]
        return run.status, run.output, run.error, {each.step: each.effect for each in steps}

    store = Store(await MemoryBus.connect(MemoryServer()))
    await store.declare()
    client, statuses = Client(store), set()
    async with threadline_agent.service.serve(store, App(side).agents, drain=0):
        for seed in SEEDS:
            left = await record(seed, 0)
            assert left == await record(seed, 1), seed
            statuses.add(left[0])
    await store.bus.close()
    assert "completed" in statuses
