import asyncio

import pytest

from threadline.client import Client, connect
from threadline.errors import ConflictError, DamagedError, InvalidError, SetupError, TooLargeError
from threadline.memory.memories import Memories
from threadline.store.subjects import JournalName


def keys(found):
    return [entry.key for entry in found.memories]


async def test_a_memory_is_recalled_replaced_and_forgotten(ann):
    assert await ann.recall("diet") is None
    written = await ann.remember("diet", "Vegan.")
    assert await ann.recall("diet") == written
    await ann.remember("diet", {"z": [1, 2.5, None], "a": 10**30})
    assert list((await ann.recall("diet")).value.items()) == [("z", [1, 2.5, None]), ("a", 10**30)]
    assert [await ann.forget("diet"), await ann.forget("diet"), await ann.recall("diet")] == [True, False, None]


@pytest.mark.parametrize("value", ["a\0b", {"\0": "\\u0000"}, None, "", "'); drop table memories; --%s", "😀\u202e"])
async def test_a_value_comes_back_as_it_was_written(ann, value):
    await ann.remember("it's/100% 🙂", value)
    assert (await ann.recall("it's/100% 🙂")).value == value
    assert keys(await ann.query(prefix="it's/100%", pattern=value)) == ["it's/100% 🙂"]


async def test_listing_pages_by_key_and_a_query_takes_a_prefix_and_a_pattern(ann):
    await ann.remember_all({f"order/{n}": {"paid": n % 2 == 0, "tags": ["a", str(n)]} for n in range(5)})
    await ann.remember("order_note", "Leave it by the door.")

    first = await ann.list(limit=3)
    second = await ann.list(limit=3, after=first.next)
    assert (keys(first) + keys(second), second.next) == ([*(f"order/{n}" for n in range(5)), "order_note"], None)
    assert keys(await ann.query(prefix="order_")) == ["order_note"]
    assert keys(await ann.query(prefix="order/", pattern={"paid": False})) == ["order/1", "order/3"]
    assert keys(await ann.query(pattern={"tags": ["4"]})) == ["order/4"]


async def test_an_expired_memory_is_gone_from_every_read_and_then_from_the_tables(ann, services):
    short = await ann.remember("basket", "Two lamps.", short_term=True)
    assert short.expires_at - short.updated_at == pytest.approx(3600)
    assert (await ann.remember("name", "Ann.")).expires_at is None
    await ann.remember("code", "Zebra.", ttl=0.001)

    assert (await ann.recall("code"), keys(await ann.list()), keys(await ann.search("zebra"))) == (
        None,
        ["basket", "name"],
        [],
    )
    await services.tables.become("select key from memories order by key", ["basket", "name"])
    assert services.tables.rows("select from memory_words where word like '%zebra'") == []
    assert not await ann.forget("code")


async def test_scopes_and_tenants_keep_apart(ann, services):
    await ann.remember("secret", "Walrus.")
    client = services.client
    others = [client.memory(user="bob"), client.memory(thread="ann"), client.memory(agent="ann")]
    for other in [*others, Client(services.store, "other").memory(user="ann"), client.memory(user="*")]:
        await other.remember("own", "A walrus of my own.")
        assert (await other.recall("secret"), await other.forget("secret")) == (None, False)
        assert keys(await other.list()) == keys(await other.search("walrus secret")) == ["own"]
    assert keys(await ann.list()) == ["secret"]


async def test_a_repeated_write_changes_nothing_after_a_later_write_a_restart_and_a_rebuild(services):
    replica, ann = await services.add(), services.client.memory(user="ann")
    assert not await ann.forget("size", id="zero")
    first = await ann.remember("size", "S", id="one")
    await ann.remember("size", "M")
    await replica.aclose()
    services.drop_tables()
    await services.add()

    assert await ann.remember("size", "S", id="one") == first
    assert not await ann.forget("size", id="zero")
    assert (await ann.recall("size")).value == "M"
    with pytest.raises(ConflictError, match="different write"):
        await ann.remember("size", "L", id="one")


async def test_code_that_runs_again_under_its_prefix_repeats_no_write_and_loses_no_new_one(ann, services):
    def attempt():
        return Memories(services.store, "default", "user", "ann", "step-1")

    first = attempt()
    for value in ("on", "off", "on"):
        await first.remember("lamp", value)
    assert (await ann.recall("lamp")).value == "on"
    await ann.remember("lamp", "broken")

    second = attempt()
    await second.remember("door", "open")
    await second.remember("lamp", "on")
    assert [entry.value for entry in (await ann.list()).memories] == ["open", "broken"]


async def test_writers_on_several_replicas_lose_nothing_and_each_reads_its_own_write(ann, services):
    await services.add()
    await services.add()

    async def count(key):
        for number in range(8):
            await ann.remember(key, number)
            assert (await ann.recall(key)).value == number

    await asyncio.gather(*map(count, "abcdef"), *(ann.remember("once", 1, id="same") for _ in range(6)))
    assert services.tables.rows("select events, size from memory_scopes") == [{"events": 49, "size": 7}]


async def test_dropped_tables_fill_again_though_nobody_asks(ann, services):
    await ann.remember_all({f"note {n}": f"Lamp number {n}." for n in range(700)})
    await ann.forget("note 1")
    await ann.remember("note 2", "A chair.")
    await services.client.memory(agent="shop").remember("hours", "Nine to five.", ttl=1000)
    queries = [f"select * from {table} order by 1, 2" for table in ("memories", "memory_words", "memory_writes")]
    before = [services.tables.rows(query) for query in queries]

    services.drop_tables()
    await services.tables.become("select size from memory_scopes order by 1", [1, 699])
    assert [services.tables.rows(query) for query in queries] == before


async def test_tables_that_are_ahead_of_the_log_are_not_written_to(ann, services):
    await ann.remember("diet", "Vegan.")
    store = services.store
    last = await store.bus.last(
        store.subjects.LOG, store.subjects.journal(JournalName("default", "memory-user", "ann"))
    )
    await store.bus.delete(store.subjects.LOG, last.sequence)
    with pytest.raises(DamagedError, match="lost or replaced"):
        await ann.remember("name", "Ann.")


async def test_bad_input_is_refused_and_stores_nothing(ann, services):
    for error, words, call in [
        (InvalidError, "key", lambda: ann.remember("", 1)),
        (InvalidError, "key", lambda: ann.remember(["a"], 1)),
        (InvalidError, "control", lambda: ann.recall("a\0")),
        (InvalidError, "JSON", lambda: ann.remember("k", object())),
        (InvalidError, "Unicode", lambda: ann.remember("k", "\ud800")),
        (InvalidError, "ttl", lambda: ann.remember("k", 1, ttl=float("nan"))),
        (InvalidError, "ttl", lambda: ann.remember("k", 1, ttl=0)),
        (TooLargeError, "Split", lambda: ann.remember("k", "x" * 40_000)),
        (TooLargeError, "Split", lambda: ann.remember_all({str(n): "x" * 30_000 for n in range(20)})),
        (InvalidError, "limit", lambda: ann.list(limit=0)),
        (InvalidError, "text", lambda: ann.search(" ")),
        (InvalidError, "exactly one", lambda: services.client.memory(user="a", agent="b")),
        (InvalidError, "all its users", lambda: services.client.memory(agent="b").search_conversations("x")),
    ]:
        with pytest.raises(error, match=words):
            await call()
    assert keys(await ann.list()) == []


async def test_code_that_is_not_async_has_the_same_methods_and_cannot_lose_a_write_unseen(ann, nats_url, namespace):
    def in_a_script():
        with connect(nats_url, namespace=namespace) as client:
            client.memory(user="ann").remember("diet", "Vegan.")
        return ann.blocking.recall("diet").value

    assert await asyncio.to_thread(in_a_script) == "Vegan."
    with pytest.raises(SetupError, match=r"memory\.blocking\.remember"):
        await asyncio.to_thread(ann.remember, "diet", "Fish.")
    with pytest.raises(SetupError, match="await"):
        ann.blocking.recall("diet")
