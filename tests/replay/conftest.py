import pytest

from tests.replay.shop import Shop, approving, script


@pytest.fixture
async def shop(system):
    """It has served the thread `s` as `support`, and `d` as `desk`."""
    shop = Shop()
    await system.start(shop.support, shop.desk, script=script)
    await approving(system.client, await system.client.run("support", "17", thread="s"))
    await approving(system.client, await system.client.run("desk", "18", thread="d"))
    assert shop.done.keys() == {"refund 17 49", "email 17", "book 18", "refund 18 49", "email 18", "email copy of 18"}
    return shop
