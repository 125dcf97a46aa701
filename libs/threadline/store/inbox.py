"""A thread's inbox: commands wait here, in order, until a commit has applied them."""

from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec

from threadline.bus import Bus, Stored
from threadline.bus.base import MAX_MESSAGE_BYTES
from threadline.core.commands import Alarm, Command, Notice, Start, parse, serialise
from threadline.core.events import Blob
from threadline.core.thread import Address
from threadline.core.values import MAX_VALUE_BYTES, Failure, Record, encode
from threadline.errors import DamagedError, InvalidError, TooLargeError
from threadline.store.blobs import Blobs
from threadline.store.reading import scan
from threadline.store.registry import Registry
from threadline.store.subjects import Subjects, route_of

MAX_SUMMARIES = 1024
MAX_SUMMARY_BYTES = 4096


class Reference(Record, frozen=True):
    """Stands in the inbox for a command that is too large for one message."""

    blob: Blob


class Pending(NamedTuple):
    sequence: int
    agent: str
    command: Command | Notice | Failure
    """A `Failure` says why the message could not be read."""
    size: int
    fingerprint: str | None = None
    """Of a start whose input has been left out."""


_references = msgspec.json.Decoder(Reference)


class Inbox:
    def __init__(self, bus: Bus, subjects: Subjects, blobs: Blobs, registry: Registry) -> None:
        self._bus = bus
        self._subjects = subjects
        self._blobs = blobs
        self._registry = registry
        self._large: dict[Stored, Pending] = {}
        """Summaries of commands that are stored by reference, so that each blob is read once."""

    async def send(self, address: Address, agent: str, command: Command | Notice) -> int:
        """Store a command and give its sequence."""
        internal = isinstance(command, Notice)
        data = serialise(command)
        if len(data) > MAX_VALUE_BYTES and not internal:
            raise TooLargeError(f"The request is {len(data)} bytes, and the limit is {MAX_VALUE_BYTES}.")
        if len(data) > MAX_MESSAGE_BYTES:
            data = encode(Reference(await self._blobs.put(address, data)))
        return await self._bus.append(self._subjects.inbox(address, agent, "internal" if internal else "command"), data)

    async def send_when_due(self, address: Address, agent: str, alarm: Alarm) -> None:
        """Safe to repeat: a step has one timer, and the fold ignores an alarm that it does not expect."""
        subject = self._subjects.timer(address, address.key(alarm.run, alarm.step))
        await self._bus.schedule(subject, encode(alarm), alarm.due, self._subjects.timer_target(address, agent))

    async def holds(self, sequence: int) -> bool:
        found = await self._bus.next(self._subjects.INBOX, self._subjects.every_inbox, sequence - 1)
        return found is not None and found.sequence == sequence

    async def pending(
        self, address: Address, agent: str, after: int, through: int | None = None
    ) -> AsyncIterator[Pending]:
        pattern = self._subjects.inbox(address, agent, "*")
        async for stored in scan(self._bus, self._subjects.INBOX, pattern, after, through):
            yield await self._open(stored)

    async def of_tenant(self, tenant: str) -> AsyncIterator[tuple[Address, Pending]]:
        async for stored in scan(self._bus, self._subjects.INBOX, self._subjects.of_tenant("inbox", tenant), 0):
            yield route_of(stored.subject).address, await self._open(stored)

    def forget(self, address: Address) -> None:
        self._large = {key: each for key, each in self._large.items() if route_of(key.subject).address != address}

    async def newest(self, address: Address, agent: str | None) -> int:
        """The sequence of the last message to `agent`, or to anyone. 0 if there is none."""
        last = await self._bus.last(self._subjects.INBOX, self._subjects.inbox(address, agent, "*"))
        return last.sequence if last else 0

    async def summarise(self, address: Address) -> AsyncIterator[Pending]:
        """Clients' commands to any registered agent, without their inputs, so that a long inbox takes little memory."""
        async for stored in scan(self._bus, self._subjects.INBOX, self._subjects.inbox(address, None, "command"), 0):
            route = route_of(stored.subject)
            if route.is_misspelt or not await self._registry.knows(route.agent, address.tenant):
                continue
            pending = self._large.get(stored) or await self._open(stored)
            if isinstance(start := pending.command, Start) and pending.fingerprint is None:
                pending = pending._replace(
                    command=Start(None, start.id, start.user, start.metadata), fingerprint=start.fingerprint
                )
                if pending.size > len(stored.data) and len(encode(pending.command)) < MAX_SUMMARY_BYTES:
                    self._large[stored] = pending
                    if len(self._large) > MAX_SUMMARIES:
                        del self._large[next(iter(self._large))]
            if not isinstance(pending.command, Failure):
                yield pending

    async def _open(self, stored: Stored) -> Pending:
        address, agent, kind, _ = route_of(stored.subject)
        data = stored.data
        try:
            if kind not in ("command", "internal"):
                raise InvalidError(f"An inbox subject ends in '.command', and this one ends in {kind[:40]!r}.")
            if blob := _referenced(data):
                if blob.size > MAX_VALUE_BYTES and kind == "command":
                    raise TooLargeError(f"The request is {blob.size} bytes, and the limit is {MAX_VALUE_BYTES}.")
                data = await self._blobs.get(address, blob)
            return Pending(stored.sequence, agent, parse(data, internal=kind == "internal"), len(data))
        except (InvalidError, DamagedError) as error:
            return Pending(stored.sequence, agent, Failure("invalid", str(error)), len(data))


def _referenced(data: bytes) -> Blob | None:
    if len(data) > 256 or b'"blob"' not in data:
        return None
    try:
        return _references.decode(data).blob
    except (msgspec.DecodeError, UnicodeError):
        return None
