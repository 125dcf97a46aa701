"""One run, seen from outside: a fold of its thread that keeps up, and the commands still on their way to it."""

from collections.abc import AsyncIterator
from typing import NoReturn, Self

from msgspec.structs import replace

from threadline.calls import Delta
from threadline.client.feed import Detail, Feed
from threadline.client.room import Room
from threadline.core import admission
from threadline.core.commands import Answer, Command, Start
from threadline.core.events import Commit
from threadline.core.runs import Outcome, Run, acting_for, view
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure, check_name
from threadline.errors import BusyError, ConflictError, InvalidError, NotFoundError
from threadline.store import Store
from threadline.store.folds import Fold
from threadline.store.inbox import Pending
from threadline.telemetry.instruments import current_traceparent

_ERRORS = {"not_found": NotFoundError, "conflict": ConflictError, "agent_stopped": ConflictError, "busy": BusyError}


def refuse(failure: Failure) -> NoReturn:
    raise _ERRORS.get(failure.code, InvalidError)(failure.message)


class Watch:
    """`is_new` says that the thread's name was just made up, so that there is nothing to read."""

    agent: str
    run_id: str

    def __init__(self, store: Store, address: Address, *, is_new: bool = False, detail: Detail = "commit") -> None:
        check_name("thread id", address.thread)
        self._store = store
        self._is_new = is_new
        self._feed = Feed(store, address, detail)
        self._pending: list[Pending] = []
        self._start: Start | None = None
        self._sent: int | None = None
        self._awaited = 0
        self._ended: Run | None = None
        self.address = address
        self.fold = Fold(Thread(address))

    async def __aenter__(self) -> Self:
        await self._feed.__aenter__()
        if not self._is_new:
            try:
                # The inbox comes first: a command leaves it only after it is in the log, so none can slip between.
                await self._read_inbox()
                self.fold = await self._store.log.load(self.address, await self._store.log.head(self.address))
            except BaseException:
                await self._feed.__aexit__()
                raise
            self._feed.number, self._feed.sequence = self.fold.number, self.fold.sequence
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.fold.head is not None:
            self._store.log.cache.keep(self.fold)
        await self._feed.__aexit__()

    async def _read_inbox(self) -> None:
        self._pending = [pending async for pending in self._store.inbox.summarise(self.address)]

    def _unapplied(self) -> list[Pending]:
        rejections = self.fold.thread.rejections
        return [
            pending
            for pending in self._pending
            if pending.sequence > self.fold.cursor
            and pending.sequence not in rejections
            and self.fold.agent in (None, pending.agent)
        ]

    @property
    def unfinished(self) -> list[str]:
        """The thread's runs that have not ended, oldest first, with those whose start is still in the inbox."""
        runs = self.fold.thread.runs
        sent = (each.command.id for each in self._unapplied() if isinstance(each.command, Start))
        return [*(run.id for run in runs.values() if not run.has_ended), *(id for id in sent if id and id not in runs)]

    def find(self, run_id: str) -> None:
        """Watch a run that is in the log, or whose start is in the inbox."""
        self.run_id = run_id
        unapplied = self._unapplied()
        self._awaited = max((pending.sequence for pending in unapplied), default=0)
        if self.fold.agent is not None and run_id in self.fold.thread.runs:
            self.agent = self.fold.agent
            return
        for pending in unapplied:
            start = pending.command
            if isinstance(start, Start) and admission.run_id(start, pending.sequence, self.fold.thread) == run_id:
                self.agent, self._start = pending.agent, start
                return
        raise NotFoundError(f"The thread {self.address.thread!r} has no run {run_id!r}.")

    @property
    def first_run(self) -> str | None:
        """The id of the run that began the thread, even if that is still in the inbox."""
        thread = self.fold.thread
        starts = ((each.command, each.sequence) for each in self._unapplied())
        pending = (admission.run_id(start, sequence, thread) for start, sequence in starts if isinstance(start, Start))
        return next(iter(thread.runs), None) or next(pending, None)

    async def start(self, agent: str, start: Start, room: Room) -> None:
        """Watch the run that `start` asks for, sending it unless it was sent before."""
        assert start.id is not None
        self.agent, self.run_id, self._start = agent, start.id, start
        if self.check(start):
            self.find(start.id)
        else:
            if refusal := await self._store.registry.refusal(agent, self.address.tenant):
                refuse(refusal)
            if busy := admission.overflow(
                self.fold.thread, sum(each.fingerprint is not None for each in self._unapplied())
            ):
                refuse(busy)
            await room.require()
            await self.send(start)

    async def send(self, command: Command) -> None:
        if isinstance(command, Start) and (traceparent := current_traceparent()):
            command = replace(command, traceparent=traceparent)
        self._sent = self._awaited = await self._store.inbox.send(self.address, self.agent, command)

    async def recheck(self, command: Command) -> None:
        """Before leaving a command unapplied, see whether one sent at the same moment is ahead of it."""
        if not self._is_new and not self._ended and not self.is_applied:
            await self._read_inbox()
            async for committed in self._feed.catch_up():
                self.fold.apply(*committed)
            self.check(command)

    def check(self, command: Command) -> bool:
        """Raise if the thread is going to refuse `command`. Says whether it repeats one that is stored already."""
        thread, unapplied = self.fold.thread, self._unapplied()
        owner = self.fold.agent or (unapplied[0].agent if unapplied else self.agent)
        if owner != self.agent:
            refuse(admission.wrong_agent(owner, self.agent))
        if failure := admission.objection(thread, command):
            refuse(failure)
        if isinstance(command, Start) and command.id in thread.runs:
            return True
        for pending in unapplied:
            match pending.command, command:
                case Start() as earlier, Start(id=str(id)) if earlier.id == id:
                    if pending.fingerprint != command.fingerprint:
                        refuse(admission.id_reused(id))
                    return True
                case Answer() as earlier, Answer() if earlier.waiting == command.waiting:
                    if earlier.decision.substance == command.decision.substance:
                        return True
                    if admission.objection(thread, earlier) is None:
                        refuse(admission.answered_otherwise(command.waiting))
        return False

    async def next(self, timeout: float) -> AsyncIterator[Commit | Delta]:
        async for item in self._feed.next(timeout):
            if isinstance(item, Delta):
                yield item
            elif isinstance(item, Outcome):
                await self._hear(item)
            else:
                self.fold.apply(*item)
                yield item.commit

    async def _hear(self, outcome: Outcome) -> None:
        """An end is final, so it can be believed. Anything else may be out of date, so the log is asked."""
        run = outcome.run
        if run.id != self.run_id:
            return
        if run.has_ended and run.agent == self.agent and self._start and self._start.fingerprint == outcome.fingerprint:
            self._ended = run
        else:
            await self.catch_up()

    async def catch_up(self) -> None:
        """Read the log, if it answers."""
        async for committed in self._feed.catch_up_if_possible():
            self.fold.apply(*committed)

    @property
    def is_applied(self) -> bool:
        """Whether the log has caught up with every command known here. Raises if it refused the one sent from here."""
        rejections = self.fold.thread.rejections
        if self._sent in rejections:
            refuse(rejections[self._sent])
        if self.fold.agent not in (None, self.agent):
            refuse(admission.wrong_agent(str(self.fold.agent), self.agent))
        return self.fold.cursor >= self._awaited or self._awaited in rejections

    @property
    def is_settled(self) -> bool:
        """Whether the run has ended or needs a person."""
        if self._ended:
            return True
        is_applied = self.is_applied
        run = self.fold.thread.runs.get(self.run_id)
        if run is None:
            return False
        if run.has_ended:
            return is_applied or self._sent is None
        return is_applied and bool(acting_for(self.fold.thread, run).asks)

    @property
    def run(self) -> Run:
        if self._ended:
            return self._ended
        if state := self.fold.thread.runs.get(self.run_id):
            return view(self.fold.thread, self.agent, state)
        start = self._start or Start(None)
        return Run(self.run_id, self.address.thread, self.agent, user=start.user, metadata=start.metadata)
