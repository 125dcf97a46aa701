import asyncio

import pytest

from threadline import Agent, Client
from threadline.client import checkpoints
from threadline.errors import ConflictError, InvalidError, NotFoundError


@pytest.fixture
async def client(system):
    await system.start(Agent("a"), script=lambda request: f"{len(request['messages'])} so far")
    await system.client.run("a", "one", thread="t", state={"n": 1})
    return system.client


async def named(client):
    return {each.name: each.event for each in await client.checkpoints("t") if not each.automatic}


async def test_a_checkpoint_gives_the_conversation_and_state_as_they_were(client):
    saved = await client.save_checkpoint("t", "before. *")
    history = await client.history("t")
    await client.run("a", "two", thread="t", state={"n": 2})
    loaded = await client.checkpoint("t", "before. *")
    assert (loaded.event, loaded.saved, loaded.history, loaded.state) == (saved.event, saved.saved, history, {"n": 1})
    assert len(await client.history("t")) == 4

    assert [await client.delete_checkpoint("t", "before. *") for _ in range(2)] == [True, False]
    with pytest.raises(NotFoundError, match="no checkpoint"):
        await client.checkpoint("t", "before. *")


async def test_a_name_moves_only_when_asked_to(client):
    first = await client.save_checkpoint("t", "x", at=2)
    assert await client.save_checkpoint("t", "x", at=2) == first
    with pytest.raises(ConflictError, match="stands at event 2"):
        await client.save_checkpoint("t", "x", at=3)
    assert await named(client) == {"x": 2}
    await client.save_checkpoint("t", "x", at=3, replace=True)
    assert await named(client) == {"x": 3}


async def test_the_ends_of_the_last_ten_runs_are_checkpoints(client):
    [oldest] = await client.checkpoints("t")
    for number in range(10):
        await client.run("a", str(number), thread="t")
    listed = await client.checkpoints("t")
    assert len(listed) == 10 and all(each.automatic for each in listed)
    assert len((await client.checkpoint("t", listed[0].name)).history) == 4
    assert (await client.checkpoint("t", listed[-1].name)).history == await client.history("t")
    with pytest.raises(NotFoundError):
        await client.checkpoint("t", oldest.name)


async def test_the_limit_holds_against_writers_who_race(client, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_CHECKPOINTS", 5)
    ends = await asyncio.gather(*(client.save_checkpoint("t", f"c{n}") for n in range(8)), return_exceptions=True)
    assert sum(isinstance(each, ConflictError) for each in ends) == 3
    assert (await named(client)).keys() == {each.name for each in ends if not isinstance(each, Exception)}


async def test_mistakes_are_refused_and_save_nothing(client):
    for thread, name, at, error in [
        ("t", "", None, InvalidError),
        ("t", "a\nb", None, InvalidError),
        ("t", "auto-3", None, InvalidError),
        ("t", "x", 0, NotFoundError),
        ("t", "x", 999, NotFoundError),
        ("nowhere", "x", None, NotFoundError),
    ]:
        with pytest.raises(error):
            await client.save_checkpoint(thread, name, at=at)
    assert await named(client) == {}


async def test_another_tenant_has_none_of_them(client):
    await client.save_checkpoint("t", "x")
    other = Client(client.store, "other")
    await other.run("a", "one", thread="t")
    assert await named(other) == {}
    assert not await other.delete_checkpoint("t", "x")


async def test_a_fork_goes_on_from_a_checkpoint(client):
    await client.save_checkpoint("t", "x")
    await client.run("a", "two", thread="t")
    await client.fork("t", checkpoint="x", to="f")
    await client.run("a", "other", thread="f")
    assert [each.text for each in await client.history("f") if each.role == "user"] == ["one", "other"]
    with pytest.raises(InvalidError, match="only one"):
        await client.fork("t", 2, checkpoint="x")
