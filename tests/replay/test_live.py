"""A real model against a record's tools."""

import pytest

from tests.replay.shop import tree_of
from threadline.config import load_config
from threadline_agent.replay import Stage
from threadline_agent.replay.live import LiveReplay
from threadline_llm.local import local_model


@pytest.fixture
def live(system, tmp_path):
    async def live(thread, other_model=None):
        async with local_model(load_config(tmp_path)) as model:
            tree = await tree_of(system, thread)
            return await LiveReplay(await Stage.open(system.agents), tree, model, other_model).play()

    return live


@pytest.mark.parametrize("thread", ["s", "d"])
async def test_the_model_is_asked_again_and_tools_are_not(system, shop, live, thread):
    asked, done = len(system.provider.requests), shop.done.copy()
    [comparison] = await live(thread)
    assert (len(system.provider.requests) - asked, shop.done) == (3, done)
    assert comparison.is_alike, comparison
    assert (comparison.live.output, comparison.live.usage) == (comparison.recorded.output, comparison.recorded.usage)


async def test_a_call_with_no_recorded_answer_stops_the_replay(system, shop, live):
    done = shop.done.copy()
    [comparison] = await live("s", "generic.stingy")
    assert (comparison.is_alike, comparison.live.status, shop.done) == (False, "unfinished", done)
    assert "refund" in comparison.unanswered
    assert "5" in comparison.unanswered
    assert system.provider.requests[-1]["model"] == "stingy"
