import pytest

from threadline.core.draft import Draft
from threadline.core.events import FORMAT, RunQueued
from threadline.core.thread import Address, Thread
from threadline.errors import DamagedError, NewerFormatError, UnavailableError
from threadline.store import log
from threadline.store.folds import Fold, FoldCache
from threadline.store.snapshots import SNAPSHOT_EVERY, freeze
from threadline.store.subjects import TICKET_LIFETIME, address_of, route_of

ADDRESS = Address("tenant", "a thread.*>")


async def load(store):
    return await store.log.load(ADDRESS, await store.log.head(ADDRESS))


async def queue(store, fold, input="Hi"):
    draft = Draft(fold.thread, store.bus.now())
    draft.add(RunQueued(f"r{fold.number}", input, ""))
    await store.log.append(fold, draft, agent="a", cursor=0, lease=None)


async def test_of_two_writers_who_read_the_same_commit_the_second_is_fenced(store):
    first, second = await load(store), await load(store)
    await queue(store, first, "first")
    with pytest.raises(log.FencedError):
        await queue(store, second, "second")
    assert await load(store) == first


async def test_a_commit_whose_acknowledgement_was_lost_is_stored_once(store, monkeypatch):
    append = store.bus.append

    async def lose_the_answer(*args, **kwargs):
        monkeypatch.undo()
        await append(*args, **kwargs)
        raise UnavailableError("No answer.")

    monkeypatch.setattr(store.bus, "append", lose_the_answer)
    await queue(store, fold := await load(store))
    assert (fold.number, fold.sequence) == (1, 1)
    assert await load(store) == fold


async def test_a_commit_of_five_megabytes_is_stored_by_reference(store):
    await queue(store, await load(store), "é" * 2_500_000)
    assert len((await store.log.head(ADDRESS)).stored.data) < 1000
    assert (await load(store)).thread.runs["r0"].input == "é" * 2_500_000

    await store.bus.delete(store.subjects.BLOBS, 3)
    with pytest.raises(DamagedError, match="missing or incomplete"):
        await load(store)


async def long_thread(store):
    fold = await load(store)
    for _ in range(SNAPSHOT_EVERY + 1):
        await queue(store, fold, "x" * 30_000)
    snapshot = freeze(fold)
    await queue(store, fold)
    await queue(store, fold)
    return fold, snapshot


async def test_a_snapshot_spares_reading_the_commits_before_it(store):
    fold, snapshot = await long_thread(store)
    await store.log.snapshots.save(ADDRESS, snapshot)
    await store.bus.delete(store.subjects.LOG, 1)
    assert await load(store) == fold


@pytest.mark.parametrize(
    "spoil", [lambda data: data[:-1], lambda data: data[:-9] + b"x" * 9, lambda data: b"x" + data[1:], lambda _: b"x"]
)
async def test_a_doubtful_snapshot_is_ignored(store, spoil):
    fold, snapshot = await long_thread(store)
    await store.log.snapshots.save(ADDRESS, spoil(snapshot))
    assert await store.log.snapshots.load(ADDRESS) is None
    assert await load(store) == fold


async def test_a_missing_commit_is_an_error_and_not_a_wrong_state(store):
    await long_thread(store)
    await store.bus.delete(store.subjects.LOG, 2)
    with pytest.raises(DamagedError, match="Commit 2"):
        await load(store)


async def test_seeking_lands_shortly_before_any_event(store):
    fold = await load(store)
    for _ in range(300):
        await queue(store, fold)
        await store.bus.append(store.subjects.log(Address("tenant", "other")), b"")
    for event in (1, 64, 65, 150, 299, 300, 1000):
        number, sequence = await store.log.seek(ADDRESS, event)
        commit, _ = await anext(store.log.read(ADDRESS, sequence))
        assert commit.number == number + 1
        assert 0 <= min(event, 300) - commit.first <= log.NEAR_EVENTS


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"format":%d' % FORMAT, b'"format":%d' % (FORMAT + 1)),
        (b'"run.queued"', b'"run.invented"'),
        (b'"input":', b'"invented":1,"input":'),
    ],
)
async def test_what_a_newer_version_wrote_is_never_half_read(store, old, new):
    await queue(store, await load(store))
    await store.bus.append(store.subjects.log(ADDRESS), (await store.log.head(ADDRESS)).stored.data.replace(old, new))
    with pytest.raises(NewerFormatError):
        await load(store)


def test_the_cache_forgets_the_oldest_fold_when_it_is_full():
    cache = FoldCache(capacity=250_000)
    for name in "abc":
        cache.keep(Fold(Thread(Address("t", name)), size=100_000))
    assert [cache.take(Address("t", name)) is not None for name in "abcc"] == [False, True, True, False]


@pytest.mark.parametrize("name", ["a.b", "*", ">", "a b", "100%", "%2E", "naïve/线程", "a\u2028b"])
async def test_any_name_is_one_token_and_comes_back_whole(store, name):
    address = Address(name, name)
    assert address_of(store.subjects.log(address)) == address
    assert route_of(store.subjects.inbox(address, name, "command")) == (address, name, "command", False)
    assert await store.bus.append(store.subjects.log(address), b"") == 1


async def test_a_ticket_has_one_taker_and_an_old_intent_counts_as_taken(store):
    tickets, now = store.tickets, store.bus.now()
    assert not await tickets.may_be_taken("key", 1, now)
    assert await tickets.may_be_taken("key", 1, now - TICKET_LIFETIME)
    assert [await tickets.take("key", 1, taker) for taker in "aba"] == [True, False, True]
    assert await tickets.may_be_taken("key", 1, now)
    assert await tickets.take("key", 2, "b")
