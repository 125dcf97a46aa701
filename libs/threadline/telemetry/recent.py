"""How things stand just now, asked of the live replicas and the inbox. None of it is stored."""

import asyncio
import threading
from collections import deque
from contextlib import suppress
from weakref import WeakKeyDictionary

import msgspec

from threadline.bus import Packet, Stored, Subscription
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.errors import DamagedError, ErasedError, NewerFormatError
from threadline.logs import LogEntry
from threadline.presence import ROLL_CALL_SECONDS
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.subjects import DEFAULT_TENANT, NOBODY, route_of

MAX_ENTRIES = 1000
MAX_RING_BYTES = 2 * 1024 * 1024
MAX_REPLY_BYTES = 256 * 1024
MAX_AGE_SECONDS = 86400.0
"""Bounds how long an entry outlives an erase of which its replica did not hear."""

MAX_COMMANDS_EXAMINED = 4096


class _Query(msgspec.Struct):
    tenant: str
    limit: int


class Ring:
    """One replica's latest log entries. Any thread may `add`."""

    def __init__(self) -> None:
        self._entries: deque[tuple[LogEntry, bytes]] = deque()
        self._bytes = 0
        self._lock = threading.RLock()

    def add(self, entry: LogEntry) -> None:
        data = encode(entry)
        with self._lock:
            self._entries.append((entry, data))
            self._bytes += len(data)
            while len(self._entries) > MAX_ENTRIES or self._bytes > MAX_RING_BYTES:
                self._bytes -= len(self._entries.popleft()[1])

    async def serve(self, store: Store) -> list[Subscription]:
        async def answer(packet: Packet) -> None:
            query = msgspec.json.decode(packet.data, type=_Query)
            if packet.reply:
                await store.bus.publish(packet.reply, self._select(query, store.bus.now() - MAX_AGE_SECONDS))

        return [
            await store.bus.subscribe(store.subjects.recent_logs, answer),
            await store.bus.subscribe(store.subjects.erasures, self._forget),
        ]

    def _select(self, query: _Query, since: float) -> bytes:
        with self._lock:
            found = [data for entry, data in self._entries if entry.at > since and _reader_of(entry) == query.tenant]
        chosen: list[bytes] = []
        room = MAX_REPLY_BYTES
        while found and len(chosen) < query.limit and (room := room - len(found[-1])) >= 0:
            chosen.append(found.pop())
        return b"[%b]" % b",".join(chosen)

    async def _forget(self, packet: Packet) -> None:
        """An entry that names no thread may still quote one, in the message of an exception."""
        erased = msgspec.json.decode(packet.data, type=Address)
        with self._lock:
            self._entries = deque(
                (entry, data)
                for entry, data in self._entries
                if entry.tenant not in (erased.tenant, None) or entry.thread not in (erased.thread, None)
            )
            self._bytes = sum(len(data) for _, data in self._entries)


RING = Ring()
"""This process's."""


def _reader_of(entry: LogEntry) -> str | None:
    """Nobody, for an entry about a thread whose tenant it does not give."""
    return entry.tenant or (None if entry.thread or entry.run else DEFAULT_TENANT)


async def recent_logs(store: Store, tenant: str, limit: int = 100) -> list[LogEntry]:
    """The tenant's latest entries from every live replica, newest first. It takes `ROLL_CALL_SECONDS`.

    The tenant `default` also gets those that are about no tenant.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + ROLL_CALL_SECONDS
    found: list[LogEntry] = []
    with store.bus.mailbox() as mailbox:
        await store.bus.publish(store.subjects.recent_logs, encode(_Query(tenant, limit)), mailbox.subject)
        while (packet := await mailbox.get(max(0, deadline - loop.time()))) and not packet.nobody:
            found += msgspec.json.decode(packet.data, type=list[LogEntry])
    return sorted(found, key=lambda entry: -entry.at)[: max(0, limit)]


_applied: WeakKeyDictionary[Store, int] = WeakKeyDictionary()
"""The inbox sequence up to which every command is known to be applied."""


async def oldest_command_age(store: Store) -> float:
    """Seconds for which the oldest command that no worker has applied has waited, in any tenant. 0 if there is none.

    The inbox's own age would not do: a command stays there as its thread's lease for as long as the run is at work.
    """
    inbox, examined = store.subjects.INBOX, 0
    async for stored in scan(store.bus, inbox, store.subjects.every_inbox, _applied.get(store, 0)):
        examined += 1
        is_waiting = examined > MAX_COMMANDS_EXAMINED or await _is_waiting(store, stored)
        if is_waiting and (at := await store.bus.stored_at(inbox, stored.sequence)) is not None:
            return max(0.0, store.bus.now() - at)
        _applied[store] = stored.sequence
    return 0.0


async def _is_waiting(store: Store, command: Stored) -> bool:
    route = route_of(command.subject)
    if route.agent == NOBODY:
        return False
    with suppress(DamagedError, ErasedError, NewerFormatError):
        head = await store.log.head(route.address)
        return head is None or head.commit.cursor < command.sequence
    return True
