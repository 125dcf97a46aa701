from tests.erasure.conftest import gate
from threadline.core.commands import Fork
from threadline.core.thread import Address


async def test_a_thread_takes_its_forks_and_theirs_and_one_that_has_yet_to_begin(world, marker):
    client = world.client
    await client.run("support", marker, thread="t")
    await client.fork("t", to="fork")
    await client.fork("fork", to="fork of the fork")
    await world.system.stop("agent")
    await world.store.inbox.send(Address("default", "pending"), "support", Fork("t", message=marker))
    await world.tables.caught_up()
    assert world.holders(marker) == {"LOG", "INBOX", "Postgres"}

    assert (await world.erase("t")).threads == ["fork", "fork of the fork", "pending", "t"]
    assert world.holders(marker) == set()


async def test_a_fork_leaves_its_source_and_the_sources_children(world):
    await world.client.run("clerk", "Pay.", thread="t")
    (child,) = (await world.client.recording("t")).children
    await world.client.fork("t", to="fork")

    assert (await world.erase("fork")).threads == ["fork"]
    assert world.tables.column("select thread from threads order by thread") == [child, "t"]


async def test_a_child_takes_the_fork_of_its_parent_that_holds_its_side_effect(world, marker):
    gate["receipt"] = marker
    await world.client.run("clerk", "Pay.", thread="t")
    (child,) = (await world.client.recording("t")).children
    await world.client.fork("t", to="fork")
    await world.tables.caught_up()
    assert world.holders(marker) >= {"LOG", "Postgres"}

    assert (await world.erase(child)).threads == [child, "fork"]
    assert world.holders(marker) == set()
