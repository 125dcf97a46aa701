import pytest

import threadline_projector.service
from tests.projector.conftest import Tables
from threadline.core.thread import Address
from threadline.core.values import Record
from threadline.errors import DamagedError, NewerFormatError, TooLargeError, UnavailableError
from threadline.store.journals import START, Journals
from threadline.store.log import FencedError
from threadline.store.subjects import journal_of


class Added(Record, frozen=True, tag="added"):
    item: str


class Emptied(Record, frozen=True, tag="emptied"):
    pass


def apply(items, event):
    return [*items, event.item] if isinstance(event, Added) else []


@pytest.fixture
def journal(store):
    return Journals(store, "shopping-list", Added | Emptied).of("a.b", "x:y.*é")


async def test_a_journal_folds_in_order_and_on_from_a_place(journal):
    _, first = await journal.append([Added("tea"), Emptied(), Added("milk")], after=START)
    commit, second = await journal.append([Added("jam")], after=first, id="k")

    assert await journal.fold(apply, []) == (["milk", "jam"], second)
    assert await journal.fold(apply, ["given"], first) == (["given", "jam"], await journal.head())
    assert (commit.id, commit.first) == ("k", 4)
    assert await journal.commit_at(second.sequence) == commit


async def test_a_writer_who_has_not_seen_the_head_is_fenced(journal):
    await journal.append([Added("tea")], after=START)
    with pytest.raises(FencedError):
        await journal.append([Added("milk")], after=START)
    assert (await journal.fold(apply, []))[0] == ["tea"]


async def test_a_write_whose_acknowledgement_is_lost_is_known_even_behind_another(journal, store, monkeypatch):
    async def unacknowledged(*arguments, **options):
        monkeypatch.undo()
        await store.bus.append(*arguments, **options)
        await journal.append([Added("theirs")], after=await journal.head())
        raise UnavailableError("Lost.")

    monkeypatch.setattr(store.bus, "append", unacknowledged)
    _, place = await journal.append([Added("ours")], after=START)
    assert (place.events, (await journal.fold(apply, []))[0]) == (1, ["ours", "theirs"])


def test_no_thread_has_a_journals_subject(journal, store):
    assert journal_of(journal.subject) == ("a.b", "shopping-list", "x:y.*é")
    for name in (journal.subject.rpartition(".")[2], "%%shopping-list:x:y.*é", "%%"):
        assert journal_of(store.subjects.log(Address("a.b", name))) is None


async def test_a_gap_a_newer_format_and_too_large_a_write_are_errors(journal, store):
    with pytest.raises(TooLargeError):
        await journal.append([Added("x" * 600_000)], after=START)
    _, first = await journal.append([Added("tea")], after=START)
    _, second = await journal.append([Added("milk")], after=first)
    await store.bus.delete(store.subjects.LOG, first.sequence)
    with pytest.raises(DamagedError, match="Event 1"):
        await journal.fold(apply, [])
    await Journals(store, "shopping-list", Added, format=2).of("a.b", "x:y.*é").append([Added("")], after=second)
    with pytest.raises(NewerFormatError, match="this journal"):
        await journal.head()


async def test_the_projector_keeps_a_journal_whole_and_finds_no_fault_in_it(journal, store, database_url):
    await journal.append([Added("a\0b")], after=START)
    tables = Tables(database_url, store)
    async with threadline_projector.service.serve(store, database_url):
        await tables.caught_up()
    stored = await store.bus.last(store.subjects.LOG, journal.subject)
    assert tables.rows("select subject, data from commits") == [{"subject": journal.subject, "data": stored.data}]
    assert tables.rows("select from problems union all select from threads") == []
