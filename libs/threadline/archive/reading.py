"""Reading an archive, one thread or journal at a time. Whatever is wrong with it is an error that names the line."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import IO, Any

import msgspec

from threadline.archive import lines
from threadline.archive.files import Location, opened
from threadline.archive.lines import Content, End, Header, OfJournal, OfThread, Unreadable
from threadline.core.events import Commit
from threadline.core.thread import Address, Thread
from threadline.core.values import check_name, digest
from threadline.errors import DamagedError, InvalidError, NewerFormatError
from threadline.past.recording import Recording
from threadline.store.subjects import JournalName
from threadline.store.tombstones import tombstone_in

Numbered = tuple[int, Content]


@dataclass
class ThreadPart:
    line: int
    """Where it begins in the file."""
    state: Thread
    commits: list[Commit] = field(default_factory=list)
    tombstone: bytes | None = None


@dataclass
class JournalPart:
    line: int
    name: JournalName
    messages: list[tuple[int, bytes]]
    """Each with its line."""


@dataclass
class UnreadablePart:
    """A thread or journal that was damaged before it was exported."""

    line: int
    subject: str
    reason: str


Part = ThreadPart | JournalPart | UnreadablePart


def read_recordings(path: Location) -> list[Recording]:
    """The threads in an archive, in its order: the exported thread comes first. It needs no server."""
    with opened(path) as file:
        return [
            Recording(part.state.address, part.commits)
            for part in parts(file, str(path))
            if isinstance(part, ThreadPart) and part.commits
        ]


def parts(file: IO[bytes], name: str) -> Iterator[Part]:
    """A fault may come after good parts. `name` is the file's, for errors."""
    seen: set[str] = set()
    for owner, group in groupby(content(file, name), lambda numbered: lines.owner_of(numbered[1])):
        numbered = list(group)
        start = numbered[0][0]
        with at_line(name, start):
            if (key := digest(owner)) in seen:
                raise DamagedError(f"The lines of {owner!r:.600} are not together, or are there twice.")
            seen.add(key)
        if bad := next((line for _, line in numbered if isinstance(line, Unreadable)), None):
            yield UnreadablePart(start, owner, bad.reason)
        elif isinstance(first := numbered[0][1], OfJournal):
            journal = JournalName(first.tenant, first.kind, first.name)
            yield JournalPart(
                start, journal, [(n, bytes(line.message)) for n, line in numbered if isinstance(line, OfJournal)]
            )
        elif isinstance(first, OfThread):
            yield _thread(name, Address(first.tenant, first.thread), numbered)


@contextmanager
def at_line(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except NewerFormatError as error:
        raise NewerFormatError(f"{name}, line {number}: {error}") from None
    except (DamagedError, InvalidError) as error:
        raise DamagedError(f"{name}, line {number}: {error}") from None


def content(file: IO[bytes], name: str) -> Iterator[Numbered]:
    """The lines between the header and the end."""
    has_begun = has_ended = False
    number = count = 0
    for number, read in enumerate(iter(partial(file.readline, lines.MAX_LINE_BYTES), b""), 1):
        if not (data := (read.removeprefix(codecs.BOM_UTF8) if number == 1 else read).strip()):
            continue
        with at_line(name, number):
            if has_ended:
                raise DamagedError("It comes after the archive's end. Keep each archive in a file of its own.")
            if not has_begun:
                _check_header(data)
                has_begun = True
                continue
            line = lines.from_bytes(data)
            if isinstance(line, Header):
                raise DamagedError("A second archive begins here, before the first has ended.")
            if isinstance(line, End):
                if line.messages != count:
                    raise DamagedError(f"The archive had {line.messages} messages, and {count} come before this end.")
                has_ended = True
                continue
        count += 1
        yield number, line
    if not has_ended:
        fault = "The file is cut off here: its end line is missing." if has_begun else "The file is empty."
        raise DamagedError(f"{name}, line {max(number, 1)}: {fault}")


def _check_header(data: bytes) -> None:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DamagedError("The file is in UTF-16. Save it as UTF-8, or write it with `threadline export -o`.")
    found: Any = None
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        found = msgspec.json.decode(data)
    if not isinstance(found, dict) or found.get("type") != Header.__struct_config__.tag:
        raise DamagedError("It is not the header of a file that `threadline export` wrote.")
    if isinstance(version := found.get("version"), int) and version > lines.VERSION:
        raise NewerFormatError(
            f"A newer version of Threadline wrote this archive (version {version}). Upgrade this one."
        )
    lines.from_bytes(data)


def _thread(name: str, address: Address, numbered: list[Numbered]) -> ThreadPart:
    part = ThreadPart(numbered[0][0], Thread(address))
    for number, line in numbered:
        with at_line(name, number):
            assert isinstance(line, OfThread)
            check_name("tenant", line.tenant)
            check_name("thread id", line.thread)
            if tombstone_in(bytes(line.message)):
                if len(numbered) > 1:
                    raise DamagedError("A tombstone stands alone, and this thread has other lines.")
                part.tombstone = bytes(line.message)
            else:
                _follow(part, line.commit())
    return part


def _follow(part: ThreadPart, commit: Commit) -> None:
    thread, expected = part.state, len(part.commits) + 1
    if commit.number != expected or commit.first != thread.position + 1:
        raise DamagedError(
            f"Commit {expected} of thread {thread.address.thread!r}, from event {thread.position + 1}, should be "
            f"here. This is commit {commit.number}, from event {commit.first}."
        )
    try:
        for event in commit.events:
            thread.apply(event, commit.at)
    except (LookupError, ValueError, TypeError, AttributeError, AssertionError):
        raise DamagedError(f"Event {thread.position} cannot follow from the events before it.") from None
    part.commits.append(commit)
