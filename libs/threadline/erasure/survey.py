"""One reading of a tenant's inbox and log, which notes how its threads and journals are related.

It asks the log rather than Postgres, which may be behind or down. It reads commits as plain JSON, so that one which
this version cannot fold is still found.
"""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import msgspec

from threadline.bus import Stored
from threadline.core.commands import Fork, Spawn, Start
from threadline.core.events import Blob
from threadline.core.options import Parent
from threadline.core.thread import Address
from threadline.core.values import digest
from threadline.erasure.receipts import Target
from threadline.errors import DamagedError
from threadline.store import Store
from threadline.store.reading import scan
from threadline.store.registry import CLOCK
from threadline.store.subjects import JournalName, address_of, journal_of
from threadline.store.tombstones import tombstone_in

MEMORY = "memory-"
"""What the kinds of memory's journals begin with."""

_OF_INTEREST = (b'"run.queued"', b'"thread.forked"', b'"blob"')
_MALFORMED = (msgspec.MsgspecError, DamagedError, UnicodeError, RecursionError, LookupError, TypeError, AttributeError)


class Survey:
    def __init__(self, store: Store, target: Target) -> None:
        self._store = store
        self._target = target
        self._position = 0
        self.matches: set[str] = set()
        """The user's or the tenant's threads, and those that an earlier try began to erase."""
        self.parents: dict[str, Parent] = {}
        self.children: defaultdict[str, set[str]] = defaultdict(set)
        self.forks: defaultdict[str, set[str]] = defaultdict(set)
        self.deeds: dict[str, set[str]] = {}
        """For a fork, a digest of each step and outcome that its guard holds."""
        self.clocks: defaultdict[str, set[str]] = defaultdict(set)
        """The threads of each schedule's clocks."""
        self.journals: set[JournalName] = set()
        self.remembered: defaultdict[str, set[JournalName]] = defaultdict(set)
        """The journals of memory that each thread wrote to."""

    async def catch_up(self) -> None:
        """The inbox comes first: a command leaves it only after it is in the log."""
        store, target = self._store, self._target
        async for address, pending in store.inbox.of_tenant(target.tenant):
            start = pending.command
            if isinstance(start, Fork):
                self.forks[start.thread].add(address.thread)
            if isinstance(start, Spawn):
                self._note_child(address.thread, start.parent)
                start = start.start
            if target.kind == "tenant" or (isinstance(start, Start) and self._is_user(start.user)):
                self.matches.add(address.thread)
            if isinstance(start, Start) and pending.agent == CLOCK:
                with suppress(*_MALFORMED):
                    self._note_clock(address.thread, start.input)
        pattern = store.subjects.of_tenant("log", target.tenant)
        async for stored in scan(store.bus, store.subjects.LOG, pattern, self._position):
            with suppress(*_MALFORMED):
                if journal := journal_of(stored.subject):
                    self._note_journal(journal, stored.data)
                else:
                    await self._note_thread(address_of(stored.subject), stored)
            self._position = stored.sequence

    def _is_user(self, user: object) -> bool:
        return self._target.kind == "user" and user == self._target.name

    def _note_journal(self, journal: JournalName, data: bytes) -> None:
        self.journals.add(journal)
        if journal.kind.startswith(MEMORY) and b'"thread"' in data:
            for event in msgspec.json.decode(data)["events"]:
                if thread := event.get("thread"):
                    self.remembered[thread].add(journal)

    async def _note_thread(self, address: Address, stored: Stored) -> None:
        thread, target = address.thread, self._target
        if stone := tombstone_in(stored.data):
            if stone.cause == target.cause and (target.kind != "retention" or await self._has_commits(stored)):
                self.matches.add(thread)
            return
        if target.kind == "tenant":
            self.matches.add(thread)
        if not any(word in stored.data for word in _OF_INTEREST):
            return
        commit = msgspec.json.decode(stored.data)
        events = commit.get("events", ())
        if commit.get("blob"):
            events = msgspec.json.decode(await self._store.blobs.get(address, msgspec.convert(commit["blob"], Blob)))
        forked = None
        for event in events:
            if event["type"] == "thread.forked":
                forked = event  # Any before the last are inherited.
            elif event["type"] == "run.queued":
                self._note_run(thread, commit["agent"], event)
        if forked:
            self.forks[forked["thread"]].add(thread)
            deeds = [deed for some in forked["guard"].get("done", {}).values() for deed in some]
            self.deeds[thread] = {deed_of(deed) for deed in deeds}

    async def _has_commits(self, tombstone: Stored) -> bool:
        first = await self._store.bus.next(self._store.subjects.LOG, tombstone.subject, 0)
        return first is not None and first.sequence < tombstone.sequence

    def _note_run(self, thread: str, agent: str, queued: dict[str, Any]) -> None:
        if self._is_user(queued.get("user")):
            self.matches.add(thread)
        # A child's run is named as its thread is. One that a fork has inherited is not.
        if (parent := queued.get("parent")) and queued["run"] == thread:
            self._note_child(thread, Parent(parent["agent"], parent["thread"], parent["run"], parent["step"]))
        if agent == CLOCK:
            self._note_clock(thread, queued["input"])

    def _note_child(self, thread: str, parent: Parent) -> None:
        self.parents[thread] = parent
        self.children[parent.thread].add(thread)

    def _note_clock(self, thread: str, leg: dict[str, Any]) -> None:
        self.clocks[leg["name"]].add(thread)
        if self._is_user(leg.get("event", {}).get("schedule", {}).get("user")):
            self.matches.add(thread)


def deed_of(outcome: dict[str, Any]) -> str:
    """The same for a guard's deed as for the event that it was made from."""
    return digest((outcome["step"], outcome.get("result"), outcome.get("error")))
