import asyncio

import pytest

import threadline_projector.service
from tests.erasure.conftest import gate
from tests.memory.conftest import Services
from tests.support.waiting import until
from threadline import Agent
from threadline.client import Client
from threadline.core.commands import Start
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.erasure import wiping
from threadline.errors import ConflictError, ErasedError, InvalidError, NotFoundError, UnavailableError
from threadline.memory.memories import Memories
from threadline.store.journals import Journal
from threadline.store.registry import AgentInfo
from threadline.store.schedules import Schedule

ODD = "a.b c%2E*é"


async def memories(client, **scope):
    return {each.key: each.value for each in (await client.memory(**scope).list()).memories}


async def leave_pending(store, text):
    """A command for an agent that has no worker."""
    await store.registry.register(AgentInfo("absent"))
    return await store.inbox.send(Address("default", "other"), "absent", Start(text, text))


@pytest.mark.parametrize("is_pending", [False, True])
async def test_no_store_holds_an_erased_users_words_even_after_a_rebuild(world, marker, is_pending):
    client, store = world.client, world.store
    await client.run("support", "report: bob's", thread="bob", user="bob")
    await client.memory(agent="support").remember_all({"shared": "old", "hours": "9 to 5"})
    pending = [await leave_pending(store, "first")] if is_pending else []
    await client.run("support", f"report: {marker}", thread=ODD, user="ann")
    await client.save_checkpoint(ODD, marker)
    await client.fork(ODD, to="fork", message=f"report: {marker} again", allow_effects=True)
    await client.run("long", marker, thread="long", user="ann")
    await client.run("boss", marker, thread="boss", user="ann")
    await client.run_later("support", marker, delay=3600, user="ann")
    await client.set_schedule("hers", "support", Schedule("@yearly", marker, user="ann"))
    await client.set_schedule("his", "support", Schedule("@yearly", "Hello", user="bob"))
    pending += [await leave_pending(store, "second")] if is_pending else []
    await world.tables.caught_up()
    assert await client.memory(user="ann").search_conversations(marker)
    assert world.holders(marker) >= {"LOG", "BLOBS", "SNAPSHOTS", "Postgres", *["INBOX"] * is_pending}

    preview = await client.erase(user="ann", preview=True, database_url=world.url)
    receipt = await world.erase(user="ann")

    assert world.holders(marker) == set()
    assert (receipt.threads, receipt.postgres) == (preview.threads, preview.postgres)
    assert {ODD, "fork", "long", "boss"} < set(receipt.threads)
    assert receipt.nats.keys() >= {"commits", "blob pieces", "snapshots", "timers", "memory-agent", "schedules"}
    assert receipt.nats["checkpoints"] == 1
    assert receipt.postgres.keys() >= {"commits", "blobs", "steps", "waiting", "run_words", "memories"}
    assert marker.encode() not in encode(receipt)
    left = [each async for each in store.inbox.pending(Address("default", "other"), "absent", 0)]
    assert [each.sequence for each in left] == pending

    for _ in range(2):
        assert await memories(client, agent="support") == {"hours": "9 to 5"}
        assert await memories(client, user="ann") == {}
        assert await memories(client, user="bob") == {"about bob's": "bob's"}
        assert [each.name for each in await client.schedules()] == ["his"]
        assert world.tables.column("select thread from runs where agent = 'support'") == ["bob"]
        assert world.holders(marker) == set()
        world.drop_tables()
        await world.tables.caught_up()

    assert (await client.run("support", "report: new", user="ann")).status == "completed"
    assert await memories(client, user="ann") == {"about new": "new"}


async def test_every_table_is_one_that_erasing_reaches(world):
    await world.tables.become("select count(*) from threads", [0])
    tables = set(world.tables.column("select tablename from pg_tables where schemaname = current_schema()"))
    by_thread = set(world.tables.column("select thread_tables(current_schema())"))
    cascades = "select conrelid::regclass::text from pg_constraint where confdeltype = 'c'"
    by_scope = set(world.tables.column(f"{cascades} and confrelid::regclass::text in ('memory_scopes', 'memories')"))
    by_subject, without_content = {"commits", "blobs", "memory_scopes"}, {"progress", "migrations", "erased_threads"}

    assert tables - by_thread - by_scope - by_subject == without_content


async def test_a_late_result_memory_or_command_is_wiped_and_never_brings_the_thread_back(world, marker):
    client, store, address = world.client, world.store, Address("default", "t")
    waiter = asyncio.create_task(client.run("support", f"slow: {marker}", thread="t"))
    await gate["began"].wait()
    await world.erase("t")
    with pytest.raises(ErasedError):
        await waiter
    await leave_pending(store, "first")

    gate["open"].set()
    await gate["ended"].wait()
    await store.inbox.send(address, "support", Start(marker * 30_000, "again"))
    await store.inbox.send(address, "nobody", Start(marker, "astray"))

    async def is_clear():
        return not any((await wiping.belongings(store, address)).values()) and not world.holders(marker)

    await until(is_clear)
    assert await memories(client, agent="support") == {}
    for attempt in (client.run("support", "Hi", thread="t"), client.history("t"), anext(client.events("t"))):
        with pytest.raises(ErasedError, match="was erased"):
            await attempt
    assert (await client.run("support", "Hi")).status == "completed"


async def test_a_memory_that_lands_just_after_the_erase_is_taken_back(world, marker, monkeypatch):
    await world.client.run("support", "Hi", thread="t")
    await world.client.memory(agent="support").remember("hours", "9 to 5")
    append = Journal.append

    async def append_late(*arguments, **options):
        monkeypatch.undo()
        await world.erase("t")
        return await append(*arguments, **options)

    monkeypatch.setattr(Journal, "append", append_late)
    with pytest.raises(ErasedError):
        await Memories(world.store, "default", "agent", "support", thread="t").remember("late", marker)

    await world.tables.caught_up()
    assert world.holders(marker) == set()
    assert await memories(world.client, agent="support") == {"hours": "9 to 5"}


async def test_rows_go_when_the_projector_is_back(open_store, store, database_url, system, exits):
    bare = Services(open_store, store, database_url, exits)
    await system.start(Agent("a"))
    await system.client.run("a", "Hi", thread="t")
    async with threadline_projector.service.serve(bare.store, bare.url):
        await bare.tables.caught_up()

    receipt = await bare.client.erase("t", database_url=bare.url, wait=0)
    assert "The projector has not come" in receipt.remaining[0]
    assert bare.tables.column("select thread from threads") == ["t"]

    await bare.add_projector()
    assert (await bare.client.erase("t", database_url=bare.url)).remaining == []
    assert bare.tables.column("select thread from threads") == []


async def test_the_parent_of_an_erased_child_fails_and_no_longer_waits(world):
    await world.client.run("boss", "May I?", thread="t", id="r")
    (child,) = (await world.client.recording("t")).children

    assert (await world.erase(child)).threads == [child]

    async def ended():
        return (run := await world.client.get("t", "r")).has_ended and run

    run = await until(ended)
    assert (run.status, run.error.code, run.waiting) == ("failed", "erased", [])


async def test_a_second_try_finishes_what_a_crash_cut_short(world, marker, monkeypatch):
    await world.client.run("support", f"report: {marker}", user="ann")
    await world.client.run("boss", marker, user="ann")
    delete, budget = world.store.bus.delete, 0

    async def delete_one(stream, sequence, **options):
        nonlocal budget
        if (budget := budget - 1) < 0:
            raise UnavailableError("Cut off.")
        await delete(stream, sequence, **options)

    monkeypatch.setattr(world.store.bus, "delete", delete_one)
    for tries in range(100):
        budget = 1 + tries // 8
        try:
            receipt = await world.erase(user="ann")
            break
        except UnavailableError:
            continue

    assert tries > 8
    assert len(receipt.threads) == 3
    assert world.holders(marker) == set()


async def test_a_tenant_goes_whole_leaves_the_others_alone_and_can_begin_again(world, marker):
    store, theirs = world.store, Client(world.store, ODD)
    await world.client.run("support", "report: ours", thread="t", user="ann")
    await theirs.run("support", f"report: {marker}", thread="t", user="ann")
    await theirs.set_schedule("daily", "support", Schedule("@yearly", marker))
    await theirs.set_agent("made", {"instruction": marker, "model": "generic.scripted"})
    await theirs.subscribe(marker, "support")
    for tenant in (ODD, "default"):
        await store.bus.append(store.subjects.breaker(tenant, "bank"), b"{}")

    receipt = await world.erase(tenant=ODD)

    assert world.holders(marker) == set()
    assert (receipt.nats["breakers"], receipt.nats["agents"], receipt.nats["subscriptions"]) == (1, 1, 1)
    assert await theirs.schedules() == []
    with pytest.raises(NotFoundError):
        await theirs.run("made", "Hi")
    assert await memories(world.client, user="ann") == {"about ours": "ours"}
    assert len(await world.client.history("t")) == 4
    await theirs.set_agent("made", {"instruction": "Help.", "model": "generic.scripted"})
    assert (await theirs.run("made", "Hi", user="ann")).status == "completed"


async def test_without_postgres_it_finds_the_user_in_the_log_and_inbox_and_says_what_remains(system, nats_server):
    await system.start(Agent("a"))
    await system.client.run("a", "Hi", thread="logged", user="ann")
    await system.store.registry.register(AgentInfo("absent"))
    await system.client.run("absent", "Hi", thread="pending", user="ann", wait=0)

    receipt = await system.client.erase(user="ann", database_url=f"postgresql:///x?host={nats_server.data_dir}")

    assert receipt.threads == ["logged", "pending"]
    assert receipt.nats["commands"] == 1
    assert "Postgres may still hold" in receipt.remaining[0]


async def test_a_mistaken_request_changes_nothing(store):
    client = Client(store)
    with pytest.raises(NotFoundError, match="nothing was erased"):
        await client.erase("typo")
    for whom in ({}, {"thread": "t", "user": "ann"}, {"user": ""}):
        with pytest.raises(InvalidError):
            await client.erase(**whom)
    assert await store.bus.last(store.subjects.LOG, store.subjects.every_log) is None


async def test_the_clock_of_an_active_schedule_is_spared(world):
    await world.client.set_schedule("yearly", "support", Schedule("@yearly", "Hello"))
    await world.tables.caught_up()
    [clock] = await until(lambda: world.tables.column("select thread from threads"))
    with pytest.raises(ConflictError, match="clock of the schedule 'yearly'"):
        await world.erase(thread=clock)
    await world.client.pause_schedule("yearly")
    assert (await world.erase(thread=clock)).threads == [clock]
