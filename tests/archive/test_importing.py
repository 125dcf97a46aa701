"""An import takes all of a good file, once, and nothing of a bad one."""

import gzip
import json
import random
from pathlib import Path

import pytest

from tests.archive.moving import at_rest, exported, messages, take
from tests.archive.test_unfinished import T, echo
from threadline.archive import exporting
from threadline.core.values import encode
from threadline.errors import ConflictError, DamagedError, ErasedError, NewerFormatError, SetupError
from threadline.memory.events import MemoryEvent, Remembered
from threadline.store.journals import Journals
from threadline.store.tombstones import Tombstone

RECORDED = gzip.decompress((Path(__file__).parent / "recorded" / "format-1.jsonl.gz").read_bytes())
LINES = RECORDED.splitlines(keepends=True)


def memories(system, user="ann"):
    return Journals(system.store, "memory-user", MemoryEvent).of("default", user)


async def remember(system, key, user="ann"):
    journal = memories(system, user)
    await journal.append([Remembered(key, "secret")], after=await journal.head())


def without_headers(data):
    lines = [json.loads(line) for line in data.splitlines()]
    for line in lines:
        del line["crc"]
        for name in ("cursor", "lease"):
            line.get("message", {}).pop(name, None)
    return sorted(map(json.dumps, lines))


def edited(number, **changes):
    line = json.loads(LINES[number - 1])
    del line["crc"]
    line.get("message", line).update(changes)
    return b"".join([*LINES[: number - 1], json.dumps(line).encode() + b"\n", *LINES[number:]])


async def test_everything_comes_across_and_a_second_import_changes_nothing(system, elsewhere, monkeypatch):
    monkeypatch.setattr(exporting, "REMEMBERED_SUBJECTS", 1)
    await system.start(echo, services=["agent"])
    for text in ("é\0\u2028" * 200_000, "small"):
        for thread in ("t", "%%memory-user:ann", "a.b *", "gone"):
            await system.client.run("echo", text if thread == "t" else "x", thread=thread)
        await remember(system, text[:1])
    await system.client.subscribe("orders", "echo")
    await system.client.save_checkpoint("t", "here")
    await at_rest(system)
    await system.client.erase("gone", wait=0)
    data = await exported(system)

    receipt = await take(elsewhere, data)
    assert (receipt.threads, receipt.journals, receipt.paused) == (4, 3, [])
    assert without_headers(await exported(elsewhere)) == without_headers(data)
    assert await elsewhere.client.history("t") == await system.client.history("t")
    with pytest.raises(ErasedError):
        await elsewhere.client.history("gone")
    for each in (elsewhere, system):
        before = await messages(each.store)
        assert (await take(each, data)).unchanged == 7
        assert await messages(each.store) == before


async def test_a_later_export_adds_to_a_thread_and_an_earlier_one_takes_nothing_away(system, elsewhere):
    await system.start(echo, services=["agent"])
    files = []
    for text in ("one", "two"):
        await system.client.run("echo", text, thread="t")
        await at_rest(system)
        files.append(await exported(system, "t"))
    assert [(await take(elsewhere, data)).threads for data in (*files, *files)] == [1, 1, 0, 0]
    assert await elsewhere.events("t") == await system.events("t")


async def test_what_differs_or_was_erased_is_refused_unless_it_is_to_be_skipped(system, elsewhere):
    for each, threads in ((system, ("new", "t", "gone")), (elsewhere, ("t", "gone"))):
        await each.start(echo, services=["agent"])
        for thread in threads:
            await each.client.run("echo", "x", thread=thread)
        await remember(each, "k")
        await at_rest(each)
    await elsewhere.client.erase("gone", wait=0)
    data, before = await exported(system), await messages(elsewhere.store)

    with pytest.raises(ConflictError) as refusal:
        await take(elsewhere, data)
    differs, erased, journal, advice = str(refusal.value).splitlines()
    assert "'t' of tenant 'default' is here already, and differs from event 1 on" in differs
    assert "'gone' of tenant 'default' was erased" in erased and "journal 'ann'" in journal
    assert "Nothing was changed" in advice and await messages(elsewhere.store) == before

    receipt = await take(elsewhere, data, skip_conflicts=True)
    assert (receipt.threads, len(receipt.left_out)) == (1, 3)


async def test_what_a_tombstone_covers_is_neither_exported_nor_imported(system, elsewhere):
    await system.start(echo, services=["agent"])
    await system.client.run("echo", "secret", thread="t")
    await remember(system, "k")
    await at_rest(system)
    earlier, bus = await exported(system), system.store.bus
    # An erasure that stopped before it had deleted anything.
    await bus.append(system.store.subjects.log(T), encode(Tombstone(1, "a", bus.now(), "cause")))
    await bus.append(memories(system).subject, encode(Tombstone(1, "b", bus.now(), "cause", events=1)))

    later = await exported(system)
    assert b"secret" in earlier and b"secret" not in later
    with pytest.raises(ErasedError):
        await exported(system, "t")
    await take(elsewhere, later)
    assert len((await take(elsewhere, earlier, skip_conflicts=True)).left_out) == 2
    assert not any(b"secret" in each.data for each in await messages(elsewhere.store))


async def test_damage_in_the_log_does_not_stop_an_export_of_the_rest(system, elsewhere):
    await system.start(echo, services=["agent"])
    for thread in ("t", "good"):
        await system.client.run("echo", "x", thread=thread)
    await at_rest(system)
    await system.store.bus.append(system.store.subjects.log(T), b"\xff not a commit")
    with pytest.raises(DamagedError, match="of thread 't' cannot be read"):
        await exported(system, "t")
    with pytest.raises(ConflictError, match=r"'default\.t' was damaged in the log"):
        await take(elsewhere, await exported(system))
    assert (await take(elsewhere, await exported(system), skip_conflicts=True)).threads == 1


async def test_a_byte_order_mark_crlf_and_blank_lines_are_fine(elsewhere):
    receipt = await take(elsewhere, b"\xef\xbb\xbf" + RECORDED.replace(b"\n", b"\r\n \r\n"))
    assert receipt.threads and (await take(elsewhere, RECORDED.rstrip())).threads == 0


END_OF_ONE_MORE = b'{"type":"end","messages":%d}' % (len(LINES) - 1)
BAD = {
    "line 1: The file is empty": b"",
    "line 1: It is not the header": b"".join(LINES[1:]),
    "line 1: The file is in UTF-16": RECORDED.decode().encode("utf-16"),
    "line 1: A newer version of Threadline wrote this archive": edited(1, version=2, more=True),
    "line 3: A newer version of Threadline wrote this thread": edited(3, format=99),
    f"line {len(LINES) - 1}: The file is cut off": b"".join(LINES[:-1]),
    "line 5: It is damaged or cut off": b"".join(LINES[:5])[:-40],
    "line 3: Commit 2 of thread": b"".join(LINES[:2] + LINES[3:]),
    "line 3: It does not match its checksum": b"".join(
        [*LINES[:2], LINES[2].replace(b'"at":1', b'"at":2'), *LINES[3:]]
    ),
    "line 2: Event 1 cannot follow": edited(2, events=[{"type": "run.cancelled", "run": "nobody"}]),
    f"line {len(LINES) - 1}: The archive had": b"".join(LINES[:-2] + LINES[-1:]),
    f"line {len(LINES)}: The lines of": b"".join([*LINES[:-1], LINES[1], END_OF_ONE_MORE]),
    f"line {len(LINES) + 1}: It comes after the archive's end": RECORDED * 2,
}


@pytest.mark.parametrize("error", BAD)
async def test_a_bad_file_names_the_line_and_changes_nothing(elsewhere, error):
    with pytest.raises(NewerFormatError if "newer" in error else DamagedError, match=error):
        await take(elsewhere, BAD[error])
    assert not await messages(elsewhere.store) and not await messages(elsewhere.store, "BLOBS")


async def test_any_changed_byte_is_traced_to_its_line(elsewhere):
    chance = random.Random(7)
    for _ in range(40):
        line = bytearray(LINES[index := chance.randrange(len(LINES))])
        line[chance.randrange(len(line) - 1)] ^= 1 << chance.randrange(8)
        with pytest.raises((DamagedError, NewerFormatError), match=f"line {index + 1}:"):
            await take(elsewhere, b"".join([*LINES[:index], line, *LINES[index + 1 :]]))
    assert not await messages(elsewhere.store)


async def test_a_file_that_is_not_there(elsewhere, tmp_path):
    with pytest.raises(SetupError, match=r"Cannot read .*: No such file"):
        await elsewhere.client.import_archive(tmp_path / "nothing")
