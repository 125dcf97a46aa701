"""What the tables hold."""

from typing import get_args

import msgspec
import psycopg
import pytest

from tests.projector.histories import History, client_tool_history, imported_history, repaired_history, varied_histories
from threadline.bus.nats import NatsBus
from threadline.core import events as ev
from threadline.core.messages import NO_USAGE, Text, Usage
from threadline.core.patches import difference
from threadline.core.runs import view
from threadline.core.steps import Effect, Hook, Reason, Ruling, ToolOutput
from threadline.core.thread import Address, Thread
from threadline.core.values import encode
from threadline.store import Store
from threadline.store.reading import scan
from threadline_projector import batches, projection
from threadline_projector.service import serve

TABLES = (
    *("threads", "runs", "steps", "waiting", "usage", "messages", "problems"),
    *("states", "state_changes", "state_conflicts", "summaries", "rulings", "decisions"),
)


def events_of(history, kind=object):
    return [event for commit in history.commits for event in commit.events if isinstance(event, kind)]


def plain(value):
    return msgspec.json.decode(encode(value))


async def test_the_tables_equal_the_fold_wherever_the_batches_end(store, database_url, tables, monkeypatch):
    told = (repaired_history(), imported_history(), client_tool_history())
    histories = [await history.save(store) for history in (*varied_histories(range(400)), *told)]
    monkeypatch.setattr(projection, "PAUSE_SECONDS", 0)
    seen = []
    for size in (2000, 5, 1):
        monkeypatch.setattr(batches, "BATCH_COMMITS", size)
        async with serve(store, database_url):
            await tables.caught_up()
        seen.append({name: tables.rows(f"select * from {name} t order by t::text") for name in TABLES})
        tables.rows(f"drop schema {store.subjects.namespace} cascade")

    assert seen[0] == seen[1] == seen[2]
    assert seen[0]["problems"] == []
    assert {row["status"] for row in seen[0]["runs"]} == {
        *("queued", "running", "waiting", "completed", "failed", "cancelled")
    }
    events = [event for history in histories for event in events_of(history)]
    assert {type(event) for event in events} == set(get_args(ev.Event))
    assert {row["phase"] for row in seen[0]["rulings"]} == set(get_args(Hook))
    assert {row["verdict"] for row in seen[0]["rulings"]} == {*get_args(Ruling.__annotations__["verdict"]), "failed"}
    assert {row["kind"] for row in seen[0]["decisions"]} == set(get_args(Reason))
    assert {row["outcome"] for row in seen[0]["decisions"]} >= {
        "approved",
        "denied",
        "answered",
        "expired",
        "cancelled",
    }
    kinds = {effect.__struct_config__.tag for effect in get_args(Effect)}
    assert kinds - {row["kind"] for row in seen[0]["steps"]} == set()
    assert any(row["origin"] for row in seen[0]["waiting"]) and any(row["parent_run"] for row in seen[0]["runs"])
    assert "timeout" in {row["stop_reason"] for row in seen[0]["runs"]}
    assert {event.reason for event in events if isinstance(event, ev.MessageAdded)} == {
        "repair",
        "prompt",
        "input",
        "reminder",
    }
    assert {len(event.messages) for event in events if isinstance(event, ev.HistorySet)} == {0, 4}
    assert {row["name"] for row in seen[0]["steps"] if row["kind"] == "fetch"} == {"docs"}
    assert {row["cost"] and row["cost"] > 0 for row in seen[0]["runs"]} == {None, 0, True}
    assert any(part.get("name") == "a.png" for row in seen[0]["messages"] for part in row["parts"])
    for history in histories:
        own = {name: [row for row in rows if row["thread"] == history.address.thread] for name, rows in seen[0].items()}
        assert_equals_fold(own, history)
        assert_state_equals_fold(own, history)
        assert_tells_who_decided(own, history)


def fold_of_own_spending(history):
    """The fold, with what a fork's source had spent taken out of it."""
    thread = Thread(history.address)
    for commit in history.commits:
        for event in commit.events:
            thread.apply(event, commit.at)
            for run in thread.runs.values() if isinstance(event, ev.Forked) else ():
                run.usage = NO_USAGE
    return thread


def assert_equals_fold(rows, history):
    thread = fold_of_own_spending(history)
    runs = [view(thread, "support", run) for run in thread.runs.values()]
    assert [(row["tenant"], row["last_event"]) for row in rows["threads"]] == [(thread.address.tenant, thread.position)]

    columns = ("status", "output", "error", "user_id", "metadata", "joined", *Usage.__struct_fields__)
    costed = [row | {"cost": row["cost"] and float(row["cost"])} for row in rows["runs"]]
    assert {row["run"]: [row[name] for name in columns] for row in costed} == {
        run.id: plain(
            [run.status, run.output, run.error, run.user, run.metadata, run.joined, *plain(run.usage).values()]
        )
        for run in runs
    }
    spent = dict.fromkeys(thread.runs, NO_USAGE)
    # What a child spent is in its own thread's rows of `usage`.
    for row in rows["usage"] + [
        row for row in rows["steps"] if row["kind"] == "agent" and row["input_tokens"] is not None
    ]:
        spent[row["run"]] += Usage(
            *(None if row[name] is None else float(row[name]) for name in Usage.__struct_fields__)
        )
    assert spent == {run.id: run.usage for run in thread.runs.values()}

    parents = {row["run"]: (row["parent_thread"], row["parent_run"], row["parent_step"]) for row in rows["runs"]}
    assert parents == {run.id: msgspec.structs.astuple(run.parent)[1:4] if run.parent else (None,) * 3 for run in runs}

    items = {item.id: plain(item) for run in runs for item in run.waiting}
    assert {row["id"] for row in rows["waiting"]} == set(items)
    for row in rows["waiting"]:
        times = {name: row[name] and row[name].timestamp() for name in ("since", "expires")}
        assert (row | times).items() >= items[row["id"]].items()

    messages = sorted(rows["messages"], key=lambda row: row["position"])
    assert [(row["role"], row["parts"], row["model"]) for row in messages] == [
        (message.role, plain(message.parts), message.model) for message in thread.messages
    ]
    assert [row["text"] for row in messages if row["role"] != "tool"] == [
        message.text for message in thread.messages if message.role != "tool"
    ]


def assert_state_equals_fold(rows, history):
    thread = history.thread
    assert [row["state"] for row in rows["states"]] == [thread.state] * bool(events_of(history, ev.StateChanged))
    conflicts = sorted(rows["state_conflicts"], key=lambda row: row["event"])
    for run in thread.runs.values():
        own = [row for row in conflicts if row["run"] == run.id]
        assert [ev.Conflict(*map(row.get, ev.Conflict.__struct_fields__)) for row in own] == list(run.conflicts)
    summaries = sorted(rows["summaries"], key=lambda row: row["event"])
    assert [(row["first_position"] - 1, row["last_position"], row["text"]) for row in summaries] == [
        (event.since, event.until, event.message.text) for event in events_of(history, ev.HistoryCompacted)
    ]


def assert_tells_who_decided(rows, history):
    thread = history.thread
    open_ids = {ask.id for run in thread.runs.values() for _, ask in run.asks}
    assert {row["id"]: (row["run"], row["decided_by"], row["reason"], row["answer"]) for row in rows["decisions"]} == {
        id: (run, None, None, None) if made is None else (run, made.by, made.reason, without_kind(made.substance))
        for id, (run, made) in thread.asked.items()
        if id not in open_ids
    }
    rulings = {(each.run, each.step): each.result for each in events_of(history, ev.StepCompleted)}
    told = {(row["run"], row["step"]): row for row in rows["rulings"] if row["verdict"] != "failed"}
    assert {
        key: msgspec.convert(
            row["changes"]
            | {"by": row["hooks"], "verdict": row["verdict"], "reason": row["reason"] or ""}
            | {"metrics": row["metrics"]},
            Ruling,
        )
        for key, row in told.items()
    } == {key: result for key, result in rulings.items() if isinstance(result, Ruling)}


def without_kind(record):
    return {name: value for name, value in plain(record).items() if name != "kind"}


@pytest.mark.parametrize("size", [2000, 1])
async def test_a_fork_shows_what_it_inherited_and_counts_only_its_own(store, database_url, tables, monkeypatch, size):
    monkeypatch.setattr(batches, "BATCH_COMMITS", size)
    source = await History("source").start().reply(tokens=5).start("More", "r2").reply("look", tokens=7).save(store)
    fork = await source.fork("fork").report("1.1", ToolOutput((Text("seen"),))).reply(tokens=100).save(store)
    await fork.fork("second").save(store)
    async with serve(store, database_url):
        await tables.caught_up()

    assert tables.column("select (thread, forked_from, forked_event)::text from threads order by thread") == [
        f"(fork,source,{source.thread.position})",
        f"(second,fork,{fork.thread.position})",
        "(source,,)",
    ]
    texts = tables.column("select text from messages where thread = 'fork' order by position")
    assert texts == ["Hello", "Done.", "More", "Done.", "seen", "Done."]
    for table in ("usage", "runs", "steps"):
        assert tables.column(f"select sum(input_tokens) from {table}") == [112]
    assert tables.column("select thread || run from runs where inherited order by 1") == [
        *("forkr1", "secondr1", "secondr2")
    ]
    assert tables.column("select step from steps where thread = 'fork' and not inherited order by 1") == ["1.1", "2"]


async def test_the_state_at_any_event_is_its_patches_so_far(store, database_url, tables):
    states = [{"a/b~1": [], "": {"-": 1}}, {"a/b~1": [[1], None], "": {"-": 2, "0": None}}, {"a/b~1": [[1], None, 3]}]
    history = History("t").start().reply("look")
    for turn, state in enumerate(states, 1):
        history.report(f"{turn}.1", ToolOutput((), difference(history.thread.state, state))).reply("look")
    await history.save(store)
    async with serve(store, database_url):
        await tables.caught_up()

    assert tables.column("select patched(patch) over (order by event) from state_changes") == states


async def test_tool_results_read_in_call_order_though_they_ended_in_another(store, database_url, tables):
    history = History("t").start("Look twice").reply("look", "look", text="Looking.")
    history.report("1.2", ToolOutput((Text("second"),))).report("1.1", ToolOutput((Text("first"),))).reply()
    await history.save(store)
    async with serve(store, database_url):
        await tables.caught_up()

    texts = tables.column("select text from messages where thread = 't' order by position")
    assert texts == ["Look twice", "Looking.", "first\nsecond", "Done."]


async def test_the_default_namespace_needs_no_schema_name_for_the_local_user(own_nats, database_url):
    bus = await NatsBus.connect(own_nats.url)
    store = Store(bus)
    await store.declare()
    async with serve(store, database_url):
        with psycopg.connect(database_url) as connection:
            if connection.info.user != "threadline":  # As in a container that the tests started.
                connection.execute("create role threadline superuser; set role threadline")
            assert connection.execute("select * from runs").fetchall() == []
            connection.rollback()
    await bus.close()


async def test_every_commit_and_blob_is_kept_byte_for_byte(store, database_url, tables):
    large = "x" * 5_000_000
    await History("big").start().reply("look").report("1.1", ToolOutput((Text(large),))).save(store)
    async with serve(store, database_url):
        await tables.caught_up()
        assert tables.column("select text from messages where role = 'tool'") == [large]
        await store.blobs.put(Address("default", "t" * 3000), b"\0\xff named by no commit")
        await tables.become("select count(*) from blobs where length(subject) > 3000", [1])

    for table, stream in ("commits", store.subjects.LOG), ("blobs", store.subjects.BLOBS):
        stored = [message._asdict() async for message in scan(store.bus, stream, ">", 0)]
        assert tables.rows(f"select * from {table} order by sequence") == stored


async def test_nul_in_a_value_a_key_or_an_id_is_readable_and_noted(store, database_url, tables):
    history = History("t\0").start({"k\0": "a\0b", "literal": "\\u0000"}).reply("look")
    await history.report("1.1", ToolOutput((Text("a\\\0b"),))).reply().save(store)
    async with serve(store, database_url):
        await tables.caught_up()

    assert tables.rows("select thread, status, input from runs") == [
        {"thread": "t\ufffd", "status": "completed", "input": {"k\ufffd": "a\ufffdb", "literal": "\\u0000"}}
    ]
    assert tables.column("select text from messages where role = 'tool'") == ["a\\\ufffdb"]
    assert tables.column("select (sequence, code)::text from problems order by sequence") == ["(1,nul)", "(3,nul)"]


async def test_huge_numbers_are_kept_exactly(store, database_url, tables):
    await History("t").start([10**400, 1e308]).reply(tokens=2**63 - 1).start(id="r2").reply(tokens=2**63).save(store)
    async with serve(store, database_url):
        await tables.caught_up()

    assert tables.column("select input from runs where run = 'r1'") == [[10**400, 10**308]]
    assert tables.column("select sum(input_tokens) from usage") == [2**64 - 1]


def commit_with(**fields):
    queued = ev.RunQueued("r", msgspec.Raw(fields.pop("input", b"1")), "f")
    usual = {"format": 1, "id": "c", "number": 1, "at": 1.0, "agent": "a", "first": 1, "cursor": 1, "lease": None}
    return encode(usual | {"events": [queued]} | fields)


LONG_ID = "".join(str(3**n) for n in range(200))
UNFIT = [
    ("not_a_commit", b"\0\xff not JSON"),
    ("not_a_commit", b""),
    ("not_a_commit", b'{"hello": "world"}'),
    ("not_a_commit", commit_with(input=b"[" * 200_000 + b"]" * 200_000)),
    ("not_a_commit", commit_with(input=b'"\\ud800"')),
    ("newer_format", commit_with(format=99, events=[{"type": "from.the.future"}])),
    ("damaged_blob", commit_with(events=[], blob=ev.Blob("0" * 64, 10))),
    ("refused", commit_with(at=1e300)),
    ("refused", commit_with(first=2**63)),
    ("refused", commit_with(events=[ev.RunQueued(LONG_ID, 1, "f")])),
]


async def test_a_message_that_fits_no_row_is_stored_whole_noted_and_passed(store, database_url, tables):
    for n, (_, data) in enumerate(UNFIT):
        await store.bus.append(store.subjects.log(Address("default", f"bad{n}")), data)
        await History(f"good{n}").start().reply().save(store)
    async with serve(store, database_url):
        await tables.caught_up()

    noted = tables.rows("select code, data, thread from problems join commits using (sequence) order by sequence")
    assert noted == [{"code": code, "data": data, "thread": f"bad{n}"} for n, (code, data) in enumerate(UNFIT)]
    assert tables.column("select status from runs") == ["completed"] * len(UNFIT)


@pytest.mark.parametrize("depths", [range(900, 1001), range(1400, 30_000, 1400)])
async def test_no_depth_of_nesting_blocks_the_projector(store, database_url, tables, depths):
    for depth in depths:
        data = commit_with(input=b"[" * depth + b"]" * depth)
        await store.bus.append(store.subjects.log(Address("default", str(depth))), data)
    async with serve(store, database_url):
        await tables.caught_up()

    accounted = tables.column("select thread from runs union all select thread from problems")
    assert sorted(map(int, accounted)) == list(depths)
