"""Rebuilding the tables while they serve."""

import asyncio
import threading

import pytest

from tests.projector.conftest import bury, finish_runs
from tests.projector.histories import History, random_history
from tests.support.waiting import until
from threadline.errors import ConflictError, UnavailableError
from threadline_projector import rebuild as module
from threadline_projector.rebuild import rebuild
from threadline_projector.service import serve
from threadline_projector.staging import staging_schema

THREADS = "select thread from threads order by 1"
LEFTOVERS = "select count(*) from pg_namespace where nspname like 'rebuilding%'"
IDENTITY = "select 'commits'::regclass::oid"
CATALOGUE = """
select oid::regclass::text from pg_class where relnamespace = current_schema()::regnamespace
union all select oid::regprocedure::text from pg_proc where pronamespace = current_schema()::regnamespace
union all select conname || pg_get_constraintdef(oid) from pg_constraint
    where connamespace = current_schema()::regnamespace
union all select pg_get_triggerdef(oid) from pg_trigger where not tgisinternal
union all select table_name || column_name || data_type from information_schema.columns
    where table_schema = current_schema()
order by 1
"""
LARGE = "x" * 600_000


@pytest.fixture
async def filled(store, database_url, tables):
    """Two threads in the tables, and no projector."""
    await finish_runs(store, "a")
    await History("large").start(LARGE).reply().save(store)
    async with serve(store, database_url):
        await tables.caught_up()
    return tables


def everything(tables):
    query = "select table_name from information_schema.tables where table_schema = current_schema()"
    names = set(tables.column(query)) - {"progress", "migrations"}
    columns = [f"array(select left(t::text, 200) || md5(t::text) from {name} t order by 1) as {name}" for name in names]
    return tables.rows(f"select {', '.join(columns)}")


@pytest.mark.parametrize(
    "damage",
    [
        "update steps set name = 'wrong'; delete from commits where sequence = 2; update blobs set data = 'x'",
        "update commits set data = data || ' '::bytea; delete from progress",
        "drop table run_records, commits, memory_words cascade; drop function apply_patch cascade",
        "drop schema {} cascade",
    ],
)
async def test_damaged_tables_become_what_they_were(store, database_url, tables, damage):
    histories = [await random_history(seed).save(store) for seed in (3, 9)]
    histories.append(await History("large").start(LARGE).save(store))
    async with serve(store, database_url):
        await tables.caught_up()
    rows, catalogue, reports = everything(tables), tables.column(CATALOGUE), []
    tables.rows(damage.format(store.subjects.namespace))

    (result,) = await rebuild(store, database_url, report=reports.append)

    assert (everything(tables), tables.column(CATALOGUE)) == (rows, catalogue)
    assert result.events == reports[-1].events == sum(history.thread.position for history in histories)
    assert tables.column(LEFTOVERS) == [0]


async def test_readers_see_whole_tables_throughout_and_the_projector_goes_on(store, database_url, filled):
    seen, written, is_done = [], [], threading.Event()

    def read():
        with filled.connect() as connection:
            while not is_done.wait(0.002):
                query = "select (select count(*) from runs) as runs, (select count(*) from threads) as threads"
                seen.append(tuple(connection.execute(query).fetchone().values()))

    async def write():
        while not is_done.is_set():
            written.append(name := f"new{len(written)}")
            await finish_runs(store, name)

    async with serve(store, database_url):
        others = asyncio.gather(asyncio.to_thread(read), write())
        try:
            for _ in range(2):
                before = filled.column(IDENTITY)
                await rebuild(store, database_url)
                assert filled.column(IDENTITY) != before
        finally:
            is_done.set()
            await others
        await filled.become(THREADS, sorted(["a", "large", *written]))
    assert seen == sorted(seen)
    assert all(runs == threads >= 2 for runs, threads in seen)


async def test_what_users_have_added_is_kept_and_reads_the_new_tables(store, database_url, filled):
    role = f"{store.subjects.namespace}_reader"
    filled.rows(f"""
        create role {role}; grant select on runs, threads to {role}; grant select (step) on steps to {role};
        create index by_model on steps (name) where kind = 'model';
        create table notes (note text); insert into notes values ('mine');
        create view public.names with (security_barrier) as select thread from threads where thread like '%';
        create materialized view all_states as select * from states;
        create function noted() returns trigger language plpgsql as 'begin return new; end';
        create trigger noting before insert on threads for each row execute function noted();
    """)
    catalogue = filled.column(CATALOGUE)
    await finish_runs(store, "b")

    await rebuild(store, database_url)

    assert filled.column(CATALOGUE) == catalogue
    assert filled.column("select * from public.names order by 1") == ["a", "b", "large"]
    assert filled.column("select reloptions from pg_class where relname = 'names'") == [["security_barrier=true"]]
    assert filled.column("select * from notes") == ["mine"]
    may = f"select has_table_privilege('{role}', unnest(array['runs', 'threads', 'steps']), 'select')"
    assert filled.column(may) == [True, True, False]
    assert filled.column(f"select has_column_privilege('{role}', 'steps', 'step', 'select')") == [True]


@pytest.mark.parametrize(
    ("added", "named"),
    [
        ("create materialized view public.counted as select count(*) from steps", "materialized view public.counted"),
        ("create table mine (sequence bigint references commits)", "mine_sequence_fkey"),
        ("alter table threads enable row level security", "row security on threads"),
    ],
)
async def test_what_cannot_be_carried_over_is_named_and_not_dropped(store, database_url, filled, added, named):
    filled.rows(added)
    catalogue = filled.column(CATALOGUE)
    with pytest.raises(ConflictError, match=named):
        await rebuild(store, database_url)
    assert (filled.column(CATALOGUE), filled.column(LEFTOVERS)) == (catalogue, [0])


@pytest.mark.parametrize("loss", ["log", "replaced", "commit", "last commit", "blob"])
async def test_the_only_copy_is_given_up_only_when_asked(store, database_url, filled, loss):
    subjects, rows = store.subjects, everything(filled)
    if loss in ("log", "replaced"):
        await store.bus.request(f"$JS.API.STREAM.DELETE.{subjects.LOG}", b"", 5)
        await store.declare()
        await finish_runs(store, *(["a", "b", "c"] if loss == "replaced" else []))
    else:
        await store.bus.delete(
            *{"commit": (subjects.LOG, 2), "last commit": (subjects.LOG, 4)}.get(loss, (subjects.BLOBS, 1))
        )

    with pytest.raises(ConflictError, match=r"only copy.*threadline restore"):
        await rebuild(store, database_url)
    assert (everything(filled), filled.column(LEFTOVERS)) == (rows, [0])

    await rebuild(store, database_url, discard=True)
    assert everything(filled) != rows


async def test_what_was_erased_is_no_loss_and_does_not_come_back(store, database_url, filled):
    await bury(store, "large")
    await rebuild(store, database_url)
    assert filled.column(THREADS) == ["a"]
    assert "xxxx" not in str(everything(filled))
    assert filled.column("select count(*) from blobs") == [0]

    await bury(store, "a")
    async with serve(store, database_url):
        await filled.become(THREADS, [])


async def test_a_second_is_refused_and_one_that_is_cut_short_changes_nothing(store, database_url, filled):
    identity, reports = filled.column(IDENTITY), []
    with filled.connect() as reader, reader.transaction():
        reader.execute("select from runs")
        first = asyncio.create_task(rebuild(store, database_url, report=reports.append))
        await until(lambda: reports and reports[-1].phase == "waiting")
        with pytest.raises(ConflictError, match="Another rebuild"):
            await rebuild(store, database_url)
        assert filled.column(LEFTOVERS) == [1]
        first.cancel()
        await asyncio.wait([first])
    assert (filled.column(IDENTITY), filled.column(LEFTOVERS)) == (identity, [0])
    assert filled.column(THREADS) == ["a", "large"]


async def test_it_waits_for_a_transaction_that_would_see_the_new_tables_empty(store, database_url, filled, monkeypatch):
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.4)
    with filled.connect() as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        with pytest.raises(UnavailableError, match="were not replaced"):
            await rebuild(store, database_url)
        assert reader.execute("select count(*) from threads").fetchone() == {"count": 2}


async def test_the_projector_drops_what_a_killed_rebuild_left(store, database_url, filled):
    filled.rows(f'create schema "{staging_schema(store.subjects.namespace)}" create table commits (data bytea)')
    async with serve(store, database_url):
        await filled.become(LEFTOVERS, [0])
