"""A thread's fold, saved so that a long thread loads quickly. A cache: one that is in any doubt is ignored."""

import hashlib
import struct
import zlib
from importlib.resources import files

import msgspec

from threadline.bus import Bus
from threadline.core.thread import Address
from threadline.store.blobs import read_pieces, write_pieces
from threadline.store.folds import Fold
from threadline.store.subjects import Subjects

SNAPSHOT_EVERY = 24
"""Commits. Reading one that lies far from its neighbours takes up to 6 ms, and this bounds how many are read."""

_PREFACE = struct.Struct(">8sQI")


def _code_version() -> bytes:
    """Changes with the code that folds, so that nobody has to remember to change it."""
    modules = (
        "core/values",
        "core/messages",
        "core/steps",
        "core/options",
        "core/events",
        "core/commands",
        "core/letters",
        "core/deeds",
        "core/spending",
        "core/patches",
        "core/run_state",
        "core/step_fold",
        "core/thread",
        "store/folds",
    )
    source = b"".join((files("threadline") / f"{name}.py").read_bytes() for name in modules)
    return hashlib.sha256(source).digest()[:8]


_VERSION = _code_version()
"""Read at once, since an upgrade may replace the files under a process that still runs the old code."""


def freeze(fold: Fold) -> bytes:
    body = msgspec.json.encode(fold)
    return _PREFACE.pack(_VERSION, len(body), zlib.crc32(body)) + body


def thaw(data: bytes) -> Fold | None:
    """None if other code wrote it, or if its pieces come from different saves."""
    if len(data) < _PREFACE.size:
        return None
    version, size, checksum = _PREFACE.unpack_from(data)
    body = memoryview(data)[_PREFACE.size : _PREFACE.size + size]
    if version != _VERSION or zlib.crc32(body) != checksum:
        return None
    return msgspec.json.decode(body, type=Fold)


class Snapshots:
    def __init__(self, bus: Bus, subjects: Subjects) -> None:
        self._bus = bus
        self._subjects = subjects

    async def save(self, address: Address, frozen: bytes) -> None:
        await write_pieces(self._bus, self._subjects.snapshot(address), frozen)

    async def load(self, address: Address) -> Fold | None:
        return thaw(await read_pieces(self._bus, self._subjects.SNAPSHOTS, self._subjects.snapshot(address)))
