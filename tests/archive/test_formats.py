"""The log of every format there has been still opens, folds, imports and projects."""

import gzip
import json

import pytest

from tests.archive import record
from tests.archive.moving import messages
from threadline.archive import read_recordings
from threadline.core.events import FORMAT
from threadline.core.runs import view
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.errors import DamagedError
from threadline.memory.events import MemoryEvent, Remembered
from threadline.store import formats
from threadline.store.formats import THREAD, Upgrade
from threadline.store.journals import Journals
from threadline.store.log import decode_commit

FORMATS = range(1, FORMAT + 1)


def unpacked(format, folder):
    packed = record.RECORDED / f"format-{format}.jsonl.gz"
    assert packed.exists(), f"Format {format} has no recorded log. docs/data.md says how to make one."
    (path := folder / "log.jsonl").write_bytes(gzip.decompress(packed.read_bytes()))
    return path, json.loads((record.RECORDED / f"format-{format}.json").read_text())


def test_every_earlier_format_has_an_upgrade():
    assert {format for kind, format in formats.UPGRADES if kind == THREAD} == set(FORMATS[:-1])


@pytest.mark.parametrize("format", FORMATS)
def test_a_recorded_log_folds_to_what_it_did(format, tmp_path):
    path, facts = unpacked(format, tmp_path)
    recordings = {each.address.thread: each for each in read_recordings(path)}
    assert {commit.format for each in recordings.values() for commit in each.commits} == {format}
    for name, fact in facts.items():
        thread = recordings[name].at(recordings[name].last)
        run = view(thread, recordings[name].agent, thread.runs["r"])
        assert {"status": run.status, "output": run.output} == fact


@pytest.mark.parametrize("format", FORMATS)
async def test_a_recorded_log_imports_projects_and_goes_on(format, tmp_path, system, services):
    path, facts = unpacked(format, tmp_path)
    await services.add()
    await system.start(record.support, record.claims, record.measure, script=record.script)
    client = system.client
    await client.import_archive(path)
    await services.tables.caught_up()
    rows = services.tables.rows("select thread, status, output from runs where run = 'r'")
    assert {row.pop("thread"): row for row in rows} == facts
    assert not services.tables.rows("select * from problems")
    assert (await client.memory(user="ann").recall("likes")).value == {"tea": True}
    assert [(each.name, each.paused) for each in await client.schedules()] == [("yearly", True)]
    assert (await client.get_agent("made")).name == "made" and (await client.checkpoint("claim", "end")).history

    [approval] = (await client.resume("waiting", "r")).waiting
    assert (await client.answer("waiting", approval.id, approve=True, wait=None)).output == "Done."


async def test_an_older_commit_is_upgraded_by_each_reader(services, elsewhere, tmp_path, monkeypatch):
    """In a made-up format 0, `at` was `time`, a run's `input` was `text`, and a memory's `key` was `name`."""

    def renamed(old, new):
        return lambda fields: {new if name == old else name: value for name, value in fields.items()}

    store, queued = services.store, {"type": "run.queued", "run": "r", "text": "Hi", "fingerprint": "f"}
    header = {"format": 0, "id": "c", "number": 1, "time": 1.0, "agent": "a", "first": 1, "cursor": 1, "lease": None}
    with pytest.raises(DamagedError, match="there has been no format 0"):
        decode_commit(encode(header))
    monkeypatch.setitem(formats.UPGRADES, (THREAD, 0), Upgrade(renamed("text", "input"), renamed("time", "at")))
    monkeypatch.setitem(formats.UPGRADES, ("memory-user", 0), Upgrade(renamed("name", "key")))
    inline, apart = Address("default", "inline"), Address("default", "apart")
    await store.bus.append(store.subjects.log(inline), encode(header | {"events": [queued]}))
    blob = await store.blobs.put(apart, encode([queued]))
    await store.bus.append(store.subjects.log(apart), encode(header | {"blob": blob}))
    remembered = {"type": "memory.remembered", "name": "k", "value": 1}
    subject = Journals(store, "memory-user", MemoryEvent).of("default", "ann").subject
    await store.bus.append(subject, encode({"format": 0, "id": "m", "at": 1.0, "first": 1, "events": [remembered]}))

    await services.tables.become("select input from runs", ["Hi", "Hi"])
    (path := tmp_path / "old.jsonl").write_bytes(b"".join([line async for line in services.client.export_all()]))
    await elsewhere.client.import_archive(path)
    assert {json.loads(each.data)["format"] for each in await messages(elsewhere.store)} == {FORMAT}
    for each in (store, elsewhere.store):
        for address in (inline, apart):
            assert (await each.log.recording(address)).entry(1).event.input == "Hi"
        [commit], _ = await Journals(each, "memory-user", MemoryEvent).of("default", "ann").surviving()
        assert commit.events == (Remembered("k", 1),)
