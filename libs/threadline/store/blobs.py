"""Values too large for one message, kept in pieces under their thread's name."""

import hashlib
from contextlib import suppress

from threadline.bus import Bus
from threadline.bus.base import MAX_MESSAGE_BYTES, WrongSequenceError
from threadline.core.events import Blob
from threadline.core.thread import Address
from threadline.errors import DamagedError
from threadline.store.reading import scan
from threadline.store.subjects import Subjects


def describe(data: bytes) -> Blob:
    return Blob(hashlib.sha256(data).hexdigest(), len(data))


async def write_pieces(bus: Bus, subject: str, data: bytes, *, replace: bool = True) -> None:
    for index, start in enumerate(range(0, len(data), MAX_MESSAGE_BYTES)):
        with suppress(WrongSequenceError):
            await bus.append(f"{subject}.{index}", data[start : start + MAX_MESSAGE_BYTES], None if replace else 0)


async def read_pieces(bus: Bus, stream: str, subject: str) -> bytes:
    """Whatever is stored, in order. The caller checks that it is whole."""
    pieces = {stored.subject.rpartition(".")[2]: stored.data async for stored in scan(bus, stream, f"{subject}.*", 0)}
    return b"".join(pieces.get(str(index), b"") for index in range(len(pieces)))


class Blobs:
    def __init__(self, bus: Bus, subjects: Subjects) -> None:
        self._bus = bus
        self._subjects = subjects

    async def put(self, address: Address, data: bytes) -> Blob:
        """Safe to repeat, since a blob is named by its content. A piece that was replaced could not be erased."""
        blob = describe(data)
        await write_pieces(self._bus, self._subjects.blob(address, blob.digest), data, replace=False)
        return blob

    async def get(self, address: Address, blob: Blob) -> bytes:
        data = await read_pieces(self._bus, self._subjects.BLOBS, self._subjects.blob(address, blob.digest))
        data = data[: blob.size]  # No piece can be replaced, but whoever may send a blob can add one.
        if describe(data) == blob:
            return data
        raise DamagedError(f"The blob {blob.digest[:64]} of thread {address.thread!r} is missing or incomplete.")
