"""The lines of an archive. This file is the stored format.

A header, then the messages of each thread or journal together and in order, then an end. Each line closes with a
checksum of itself, so that damage is traced to its line. A line without one is taken as it is, which allows an edit.
"""

import zlib

import msgspec
from msgspec import Raw

from threadline.core.events import Commit
from threadline.core.thread import Address
from threadline.core.values import Record, encode
from threadline.errors import DamagedError
from threadline.store.log import decode_commit, with_events
from threadline.store.subjects import DEFAULT_NAMESPACE, JournalName, Subjects

VERSION = 1

MAX_LINE_BYTES = 1024 * 1024 * 1024

NO_BLOB = Raw()


class Checked(Record, frozen=True, kw_only=True):
    crc: str | None = None


class Header(Checked, frozen=True, tag="threadline.archive"):
    version: int


class OfThread(Checked, frozen=True, tag="thread"):
    """`message` is a commit or a tombstone, as the log has it."""

    tenant: str
    thread: str
    message: Raw
    blob: Raw = NO_BLOB
    """The commit's events, if the log has them apart."""

    def commit(self) -> Commit:
        """With its events. Raises `ErasedError` for a tombstone."""
        commit = decode_commit(bytes(self.message))
        return commit if commit.blob is None else with_events(commit, bytes(self.blob))


class OfJournal(Checked, frozen=True, tag="journal"):
    tenant: str
    kind: str
    name: str
    message: Raw


class Unreadable(Checked, frozen=True, tag="unreadable"):
    """A message that was damaged in the log already. It is kept for a person to look at."""

    subject: str
    """The end of its subject in the log: the tenant, and the thread or journal."""
    reason: str
    data: bytes


class End(Checked, frozen=True, tag="end"):
    messages: int
    """How many lines there are between the header and this one."""


Content = OfThread | OfJournal | Unreadable
Line = Header | Content | End

_subjects = Subjects(DEFAULT_NAMESPACE)
_lines = msgspec.json.Decoder(Line)


def short_subject(subject: str) -> str:
    """A log subject without its namespace."""
    return subject.split(".", 2)[2]


def owner_of(line: Content) -> str:
    """The short subject of the line's thread or journal."""
    if isinstance(line, Unreadable):
        return line.subject
    if isinstance(line, OfThread):
        return short_subject(_subjects.log(Address(line.tenant, line.thread)))
    return short_subject(_subjects.journal(JournalName(line.tenant, line.kind, line.name)))


def to_bytes(line: Line) -> bytes:
    """With its newline."""
    # In JSON, a line break can only be white space.
    body = encode(line)[:-1].replace(b"\n", b" ").replace(b"\r", b" ")
    return body + _closing(body) + b"\n"


def from_bytes(data: bytes) -> Line:
    try:
        line: Line = _lines.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DamagedError(f"It is damaged or cut off: {str(error)[:200]}.") from None
    split = len(data) - len(_closing(b""))
    if line.crc is not None and data[split:] != _closing(data[:split]):
        raise DamagedError('It does not match its checksum. If you changed it on purpose, remove its "crc".')
    return line


def _closing(body: bytes) -> bytes:
    return b',"crc":"%08x"}' % zlib.crc32(body)
