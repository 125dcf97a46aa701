"""One erasure, from the tombstones to the receipt."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from threadline.bus.base import WrongSequenceError
from threadline.core.events import FORMAT
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.erasure import journals, wiping
from threadline.erasure.family import relatives
from threadline.erasure.receipts import Receipt, Target
from threadline.erasure.survey import MEMORY, Survey
from threadline.erasure.tables import Tables
from threadline.errors import BusyError, ConflictError, NotFoundError, UnavailableError
from threadline.memory.events import MemoryEvent
from threadline.schedules.records import tick_subject
from threadline.store import Store, checkpoints
from threadline.store.books import JOURNAL, MAX_TRIES
from threadline.store.reading import scan
from threadline.store.subjects import JournalName
from threadline.store.tombstones import Tombstone, is_tombstone

PATIENCE_SECONDS = 30.0
"""How long the projector and the memory service get to follow."""
MAX_ROUNDS = 20
"""Of looking for threads that began while others were getting their tombstones."""

_OF_A_THREAD = (f"{MEMORY}thread", checkpoints.KIND)
_PENDING = (
    "Other threads had commands pending, so acknowledged ones may lie in an older file of the inbox. NATS drops them "
    "within about two minutes, unless that file is mostly pending commands."
)


class Eraser:
    def __init__(self, store: Store, target: Target, database_url: str | None) -> None:
        self._store = store
        self._target = target
        self._tenant = target.tenant
        self._survey = Survey(store, target)
        self._tables = Tables(database_url, store.subjects, target.tenant)
        self._book = JournalName(target.tenant, store.schedules.kind, JOURNAL)
        self._schedules: set[str] = set()
        self._threads: set[str] = set()
        self._receipt = Receipt(target, store.bus.now(), False, [], {}, {}, [], [])

    async def preview(self) -> Receipt:
        """What would go. It changes nothing."""
        store, counts = self._store, Counter[str]()
        await self._look()
        for thread in self._threads:
            for (kind, _), sequences in (await wiping.belongings(store, Address(self._tenant, thread))).items():
                counts[kind] += len(sequences)
        for name in self._whole():
            counts[name.kind] += sum(bool(each.events) for each in await self._commits(name))
        for name in self._written_to():
            counts[name.kind] += len(journals.written_from(self._threads, await self._commits(name, MemoryEvent)))
        if self._target.kind == "user":
            commits, _ = await store.schedules.journal(self._tenant).surviving()
            counts[self._book.kind] += len(journals.scheduled_for(self._target.name, commits))
        for kind, (_, sequences) in (await self._leftovers()).items():
            counts[kind] += len(sequences)
        self._receipt.is_preview = True
        return self._sign(counts)

    async def erase(self, patience: float = PATIENCE_SECONDS) -> Receipt:
        store, receipt, buried = self._store, self._receipt, set[str]()
        await self._look()
        for _ in range(MAX_ROUNDS):
            if not (found := self._threads - buried):
                break
            for thread in sorted(found):
                await self._bury(Address(self._tenant, thread))
            buried |= found
            await self._gather(found)  # What they hold is final only now.
        else:
            receipt.remaining.append("New threads keep beginning. Stop whatever starts them, and erase again.")
        self._threads = buried
        for thread in buried:
            if parent := self._survey.parents.get(thread):
                await wiping.tell_parent(store, self._tenant, parent)

        counts = Counter[str]()
        for kind, (stream, sequences) in (await self._leftovers()).items():
            counts[kind] += await self._delete(stream, sequences)
        stones = await self._bury_journals()
        for name in stones:
            counts[name.kind] += await self._delete(store.subjects.LOG, await journals.covered(store, name))
        for thread in sorted(buried):
            counts += await wiping.wipe(store, Address(self._tenant, thread))
        if buried and await wiping.compact_inbox(store):
            receipt.notes.append(_PENDING)
        await self._await_tables(stones, patience)
        return self._sign(counts)

    async def expire(self, thread: str, sequence: int) -> bool:
        """Put a tombstone on a thread unless it has moved since that commit. `erase` then does the rest."""
        stone = Tombstone(FORMAT, self._store.bus.unique(), self._store.bus.now(), self._target.cause)
        with suppress(WrongSequenceError):
            await self._store.bus.append(
                self._store.subjects.log(Address(self._tenant, thread)), encode(stone), sequence
            )
            return True
        return False

    async def _look(self) -> None:
        store, target = self._store, self._target
        if target.kind == "thread":
            address = Address(self._tenant, target.name)
            if await store.inbox.newest(address, None) or await store.bus.last(
                store.subjects.LOG, store.subjects.log(address)
            ):
                self._threads.add(target.name)
        elif target.kind == "user":
            commits, _ = await store.schedules.journal(self._tenant).surviving()
            self._schedules = journals.schedules_of(target.name, commits)
        elif target.kind == "tenant":
            commits, _ = await store.schedules.journal(self._tenant).surviving()
            self._schedules = {event.name for commit in commits for event in commit.events}
        await self._gather(self._threads)
        if target.kind == "thread":
            await self._spare_clocks()
        if target.kind == "thread" and not self._threads:
            if JournalName(self._tenant, _OF_A_THREAD[0], target.name) not in self._survey.journals:
                raise NotFoundError(f"There is no thread {target.name!r}, so nothing was erased.")
            self._threads.add(target.name)
        try:
            self._receipt.postgres = dict(sorted((await self._tables.count(self._threads, self._whole())).items()))
        except UnavailableError as error:
            self._receipt.notes.append(f"The rows in Postgres were not counted. {error}")

    async def _spare_clocks(self) -> None:
        for name, scheduled in (await self._store.schedules.entries(self._tenant)).items():
            if scheduled.clock and self._target.name in self._survey.clocks.get(name, ()):
                raise ConflictError(f"This thread is the clock of the schedule {name!r}. Pause or delete that first.")

    async def _gather(self, again: Collection[str]) -> None:
        """Add what the survey has found, and the relatives of those and of the threads to look at `again`."""
        survey = self._survey
        await survey.catch_up()
        asked = survey.matches.union(*(survey.clocks.get(name, ()) for name in self._schedules))
        unread = set(again) | (asked - self._threads)
        # By age, a fork is its own thread, and may be in use.
        forks = self._target.kind != "retention"
        while unread:
            self._threads.add(thread := unread.pop())
            unread |= await relatives(self._store, survey, Address(self._tenant, thread), forks=forks) - self._threads

    async def _bury(self, address: Address) -> None:
        for _ in range(MAX_TRIES):
            last = await self._store.bus.last(self._store.subjects.LOG, self._store.subjects.log(address))
            if (last and is_tombstone(last.data)) or await self.expire(address.thread, last.sequence if last else 0):
                return
        raise BusyError(
            f"The thread {address.thread!r} moves too quickly to be stopped. Cancel its run, and erase again."
        )

    def _whole(self) -> set[JournalName]:
        """The journals that go entirely."""
        target = self._target
        return {
            name
            for name in self._survey.journals
            if target.kind == "tenant"
            or (name.kind in _OF_A_THREAD and name.name in self._threads)
            or (target.kind == "user" and (name.kind, name.name) == (f"{MEMORY}user", target.name))
        }

    def _written_to(self) -> set[JournalName]:
        remembered = self._survey.remembered
        return {name for thread in self._threads for name in remembered.get(thread, ())} - self._whole()

    async def _commits(self, name: JournalName, *events: object) -> journals.Commits:
        return (await journals.opened(self._store, name, *events).surviving())[0]

    async def _bury_journals(self) -> dict[JournalName, int]:
        """Gives each journal's head, which is at or after its tombstone."""
        store, target = self._store, self._target
        names = self._whole()
        for name in names:
            await journals.bury(store, name, target.cause)
        for name in self._written_to():
            await journals.bury_memories(store, name, target.cause, self._threads)
            names.add(name)
        if target.kind == "user" and self._book in self._survey.journals:
            await journals.bury_schedules(store, self._book, target.cause, target.name)
            names.add(self._book)
        return {name: (await journals.opened(store, name).head()).sequence for name in names}

    async def _leftovers(self) -> dict[str, tuple[str, list[int]]]:
        """What is kept outside the log for schedules and circuit breakers, with its stream."""
        bus, subjects = self._store.bus, self._store.subjects
        ticks = [await bus.last(subjects.REGISTRY, tick_subject(self._store, self._tenant, n)) for n in self._schedules]
        found = {"ticks": (subjects.REGISTRY, [tick.sequence for tick in ticks if tick])}
        if self._target.kind == "tenant":
            limits, prefix = scan(bus, subjects.LIMITS, ">", 0), subjects.breaker(self._tenant, "")
            found["breakers"] = subjects.LIMITS, [e.sequence async for e in limits if e.subject.startswith(prefix)]
        return found

    async def _delete(self, stream: str, sequences: list[int]) -> int:
        for sequence in sequences:
            await self._store.bus.delete(stream, sequence)
        return len(sequences)

    async def _await_tables(self, stones: dict[JournalName, int], patience: float) -> None:
        subjects = self._store.subjects
        last = await self._store.bus.last(subjects.LOG, subjects.of_tenant("log", self._tenant))
        try:
            left = await self._tables.left(self._threads, stones, last.sequence if last else 0, patience)
        except UnavailableError as error:
            left = str(error)
        if left:
            self._receipt.remaining.append(f"Postgres may still hold its rows. {left}")

    def _sign(self, counts: Counter[str]) -> Receipt:
        self._receipt.threads, self._receipt.nats = sorted(self._threads), dict(sorted((+counts).items()))
        return self._receipt
