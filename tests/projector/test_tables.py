"""What the tables hold."""

import msgspec
import psycopg
import pytest

from tests.projector.histories import History, random_history, repaired_history
from threadline.bus.nats import NatsBus
from threadline.core import events as ev
from threadline.core.messages import NO_USAGE, Text, Usage
from threadline.core.runs import view
from threadline.core.steps import ToolOutput
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.store import Store
from threadline.store.reading import scan
from threadline_projector import batches, projection
from threadline_projector.service import serve


def plain(value):
    return msgspec.json.decode(encode(value))


async def test_the_tables_equal_the_fold_wherever_the_batches_end(store, database_url, tables, monkeypatch):
    histories = [await history.save(store) for history in (*map(random_history, range(24)), repaired_history())]
    monkeypatch.setattr(projection, "PAUSE_SECONDS", 0)
    seen = []
    for size in (2000, 5, 1):
        monkeypatch.setattr(batches, "BATCH_COMMITS", size)
        async with serve(store, database_url):
            await tables.caught_up()
        names = ("threads", "runs", "steps", "waiting", "usage", "messages", "problems")
        seen.append({name: tables.rows(f"select * from {name} t order by t::text") for name in names})
        tables.rows(f"drop schema {store.subjects.namespace} cascade")

    assert seen[0] == seen[1] == seen[2]
    assert seen[0]["problems"] == []
    assert {row["status"] for row in seen[0]["runs"]} == {
        *("queued", "running", "waiting", "completed", "failed", "cancelled")
    }
    events = [event for history in histories for commit in history.commits for event in commit.events]
    assert {event.reason for event in events if isinstance(event, ev.MessageAdded)} == {"repair", "prompt"}
    assert {len(event.messages) for event in events if isinstance(event, ev.HistorySet)} == {0, 4}
    assert {row["name"] for row in seen[0]["steps"] if row["kind"] == "fetch"} == {"docs"}
    assert {row["cost"] and row["cost"] > 0 for row in seen[0]["runs"]} == {None, 0, True}
    assert any(part.get("name") == "a.png" for row in seen[0]["messages"] for part in row["parts"])
    for history in histories:
        own = {name: [row for row in rows if row["thread"] == history.address.thread] for name, rows in seen[0].items()}
        assert_equals_fold(own, history.thread)


def assert_equals_fold(rows, thread):
    runs = [view(thread, "support", run) for run in thread.runs.values()]
    assert [(row["tenant"], row["last_event"]) for row in rows["threads"]] == [(thread.address.tenant, thread.position)]

    columns = ("status", "output", "error", "user_id", "metadata", *Usage.__struct_fields__)
    costed = [row | {"cost": row["cost"] and float(row["cost"])} for row in rows["runs"]]
    assert {row["run"]: [row[name] for name in columns] for row in costed} == {
        run.id: plain([run.status, run.output, run.error, run.user, run.metadata, *plain(run.usage).values()])
        for run in runs
    }
    spent = dict.fromkeys(thread.runs, NO_USAGE)
    for row in rows["usage"]:
        spent[row["run"]] += Usage(
            *(None if row[name] is None else float(row[name]) for name in Usage.__struct_fields__)
        )
    assert spent == {run.id: run.usage for run in thread.runs.values()}

    items = {item.id: plain(item) for run in runs for item in run.waiting}
    assert {row["id"] for row in rows["waiting"]} == set(items)
    for row in rows["waiting"]:
        assert {**row, "since": row["since"].timestamp()}.items() >= items[row["id"]].items()

    messages = sorted(rows["messages"], key=lambda row: row["position"])
    assert [(row["role"], row["parts"], row["model"]) for row in messages] == [
        (message.role, plain(message.parts), message.model) for message in thread.messages
    ]
    assert [row["text"] for row in messages if row["role"] != "tool"] == [
        message.text for message in thread.messages if message.role != "tool"
    ]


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
