"""Owning one thread, by the rules in `threadline.core.ownership`: claim it, drive it until nothing can move, let go."""

import asyncio
from contextlib import nullcontext, suppress
from functools import partial

from threadline.bus import Delivery
from threadline.bus.base import MAX_MESSAGE_BYTES
from threadline.core import admission, children, recovery
from threadline.core.commands import Alarm, Fork, Report, Returned, Wake
from threadline.core.draft import Draft
from threadline.core.events import IMPORTING, OutboxSent, RunCancelled, RunCompleted, RunFailed, StepStarted
from threadline.core.loop.definition import Definition
from threadline.core.loop.queueing import advance
from threadline.core.ownership import MAX_CLAIMS, Verdict, judge
from threadline.core.runs import Outcome, view
from threadline.core.steps import Ask
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline.errors import UnavailableError
from threadline.store import Store
from threadline.store.folds import Fold
from threadline.store.inbox import Pending
from threadline.store.log import Head
from threadline.store.snapshots import SNAPSHOT_EVERY, freeze
from threadline.tasks import Tasks, persist
from threadline_agent import forks, post, reporting, waking
from threadline_agent.dispatch import Dispatch
from threadline_agent.overtaking import is_out_of_turn
from threadline_agent.strays import Strays

DEFER_SECONDS = 0.5
POLL_SECONDS = 4.0
"""How often an owner reads its inbox in case the word of an arrival was lost."""

HANDOVER_SECONDS = 0.5
"""Before a thread is handed on, its calls get this long to reach their executors, where the next owner looks."""

PROBATION_SECONDS = 5.0
"""How long a suspect's own code may keep other suspects waiting."""

MAX_TIMERS_PER_COMMIT = 128
MAX_COMMANDS_PER_COMMIT = 128
MAX_COMMAND_BYTES_PER_COMMIT = 256 * 1024


class Owner:
    _fold: Fold

    def __init__(
        self,
        store: Store,
        agent: Definition,
        address: Address,
        delivery: Delivery,
        strays: Strays,
        tasks: Tasks,
        probation: asyncio.Lock,
    ) -> None:
        self._store = store
        self._agent = agent
        self._address = address
        self._delivery = delivery
        self._message = delivery.message.sequence
        self._strays = strays
        self._tasks = tasks
        self._probation = probation
        self._has_news = asyncio.Event()
        self._has_moved = asyncio.Event()
        self._dispatch = Dispatch(store, agent, address, tasks, self._has_news.set)
        self._newest = self._message
        """The highest inbox sequence known to be this thread's."""
        self._applied = 0
        """The cursor of this owner's last commit."""
        self._polled_at = asyncio.get_running_loop().time()
        self._must_poll = False
        self._armed: set[Alarm] = set()
        self._posted: tuple[int, list[Returned]] = (0, [])
        """How many letters have been sent since the last commit, and what came back undelivered."""
        self._is_leaving = False
        self._is_done = False

    async def run(self) -> None:
        try:
            verdict, head = await persist(self._judge)
            match verdict:
                case Verdict.CLAIM:
                    await self._own(head)
                case Verdict.ACKNOWLEDGE:
                    await self._delivery.acknowledge()
                case Verdict.DEFER:
                    await self._delivery.give_back(DEFER_SECONDS)
                case Verdict.REJECT:
                    error = admission.wrong_agent(str(head and head.commit.agent), self._agent.name)
                    await self._strays.turn_away(self._address, self._delivery, error)
        finally:
            self._dispatch.stop()
            self._is_done = True
            self._has_moved.set()

    async def absorb(self, delivery: Delivery) -> bool:
        """Take another delivery for this thread. False if this owner ended without applying it."""
        sequence = delivery.message.sequence
        if sequence == self._message:
            self._delivery = delivery
            return True
        self.expect(sequence)
        while self._applied < sequence and not self._is_done:
            self._has_moved.clear()
            await self._has_moved.wait()
        if self._applied < sequence:
            return False
        await delivery.acknowledge()
        return True

    def expect(self, sequence: int) -> None:
        if sequence > self._newest:
            self._newest = sequence
            self._has_news.set()

    async def keep_lease(self) -> None:
        if self._is_done:
            return
        await self._delivery.keep()
        await self._dispatch.reassure()
        if asyncio.get_running_loop().time() - self._polled_at > POLL_SECONDS:
            self._must_poll = True
            self._has_news.set()

    def leave(self) -> None:
        self._is_leaving = True
        self._has_news.set()

    async def _judge(self) -> tuple[Verdict, Head | None]:
        gone = None
        while True:
            head = await self._store.log.head(self._address)
            commit = head.commit if head else None
            lease = commit.lease if commit else None
            verdict = judge(commit, self._agent.name, self._message, lease_is_gone=lease is not None and lease == gone)
            if verdict is Verdict.CLAIM and await is_out_of_turn(self._store, commit, self._agent.name, self._delivery):
                return Verdict.DEFER, head
            if (
                verdict is not Verdict.DEFER
                or lease is None
                or lease == IMPORTING
                or await self._store.inbox.holds(lease)
            ):
                return verdict, head
            gone = lease  # Most likely it was released just now, so look again.

    async def _own(self, head: Head | None) -> None:
        self._fold = fold = await persist(lambda: self._store.log.load(self._address, head))
        was_released = fold.lease is None
        if was_released:
            self._armed = set(admission.alarms(fold.thread))
        claims = 0 if was_released and self._delivery.count == 1 else 1 + (fold.head.claims if fold.head else 0)

        # One run that kills its worker takes its neighbours down with it. Suspects go one at a time, so that only the
        # guilty one runs up a count.
        async with self._probation if claims > 1 else nullcontext():
            if 0 < claims <= MAX_CLAIMS:
                # Counted before any of the user's code has the chance to crash.
                await self._commit(Draft(fold.thread, self._store.bus.now()), fold.cursor, self._message, claims)
            self._must_poll = claims > 0
            holds_lease = await self._turn(claims)
            if holds_lease and claims > 1:
                if self._dispatch.is_working_here:
                    # The count stands until the commit of that work's result.
                    await self._dispatch.let_work_end(PROBATION_SECONDS)
                else:
                    await self._commit(Draft(fold.thread, self._store.bus.now()), fold.cursor, self._message)

        while holds_lease:
            await self._has_news.wait()
            if self._is_leaving and not self._dispatch.is_working_here:
                await asyncio.sleep(HANDOVER_SECONDS)
                self._is_done = True
                await self._delivery.give_back(0)
                return
            holds_lease = await self._turn()
        self._store.log.cache.keep(fold)
        # A cluster can deliver a message a moment before the stream's leader can read it.
        await (self._delivery.acknowledge() if self._applied >= self._message else self._delivery.give_back(0))

    async def _turn(self, claims: int = 0) -> bool:
        """Hear the news, decide, commit, then act. Says whether the lease is still held."""
        fold, dispatch = self._fold, self._dispatch
        self._has_news.clear()
        doubters = dispatch.doubters()
        commands = await self._read_inbox(to_the_end=bool(doubters))
        cursor = commands[-1].sequence if commands else fold.cursor

        draft = reporting.new_draft(
            fold.thread,
            self._store.bus.now(),
            self._agent.speaker(fold.thread).hooks if claims <= MAX_CLAIMS else frozenset(),
        )
        # After a crash, the next run gets a turn of its own. Else its crash would be charged to the run before it.
        suspect = fold.thread.current if claims else None
        dispatch.begin(fold.thread)
        for news in dispatch.take_news(fold.thread):
            if isinstance(news, Report):
                admission.settle(draft, news)
            else:
                draft.add(news)
        self._note_posted(draft)
        for pending in commands:
            if isinstance(pending.command, Fork):
                await forks.admit(self._store, draft, self._agent, pending.sequence, pending.command)
                draft.hooks = self._agent.speaker(fold.thread).hooks
            else:
                admission.admit(draft, pending.sequence, reporting.traced(pending.command, self._agent.name))
        if commands:
            by_parent = any(isinstance(pending.command, Wake) for pending in commands)
            await waking.catch_up(self._store, draft, by_parent=by_parent)
        draft.heard = len(draft.events)
        if claims <= MAX_CLAIMS:
            advance(draft, self._agent, only=suspect)
        elif suspect is None or not suspect.has_ended:
            recovery.park(draft, MAX_CLAIMS)

        all_alarms = admission.alarms(fold.thread)
        alarms = [alarm for alarm in all_alarms if alarm not in self._armed][:MAX_TIMERS_PER_COMMIT]
        has_more = cursor < self._newest or bool(suspect and suspect.has_ended and fold.thread.queue)
        letters = fold.thread.outbox[: post.MAX_LETTERS_PER_COMMIT]
        holds_lease = has_more or bool(alarms or letters) or dispatch.has_work(fold.thread)
        await dispatch.void_tickets(fold.thread)
        if draft.events or cursor != fold.cursor or fold.lease != self._message or not holds_lease:
            await self._commit(draft, cursor, self._message if holds_lease else None)

        reporting.report(self._agent, draft)
        await self._announce(draft)
        await dispatch.follow(draft, () if has_more else doubters)
        if alarms:
            arm = partial(self._store.inbox.send_when_due, self._address, self._agent.name)
            await asyncio.gather(*(persist(partial(arm, alarm)) for alarm in alarms))
        self._armed = self._armed.intersection(all_alarms).union(alarms)
        if letters:
            self._posted = len(letters), await post.send(self._store, self._address.tenant, self._agent.name, letters)
        if has_more or alarms or letters or (self._is_leaving and not dispatch.is_working_here):
            self._has_news.set()
        return holds_lease

    def _note_posted(self, draft: Draft) -> None:
        (count, undelivered), self._posted = self._posted, (0, [])
        if count:
            draft.add(OutboxSent(count))
        for notice in undelivered:
            children.hear(draft, notice)

    async def _read_inbox(self, *, to_the_end: bool) -> list[Pending]:
        """As many commands as one commit takes. `_newest` then tells whether there are more."""
        inbox, name, cursor = self._store.inbox, self._agent.name, self._fold.cursor
        if to_the_end or self._must_poll:
            self._must_poll, self._polled_at = False, asyncio.get_running_loop().time()
            self._newest = max(self._newest, await persist(lambda: inbox.newest(self._address, name)))
        if cursor >= self._newest:
            return []

        async def read() -> list[Pending]:
            commands: list[Pending] = []
            size, through = 0, self._newest
            async for pending in inbox.pending(self._address, name, cursor, through):
                commands.append(pending)
                size += pending.size
                if len(commands) == MAX_COMMANDS_PER_COMMIT or size > MAX_COMMAND_BYTES_PER_COMMIT:
                    return commands
            if self._newest == through:
                # What is known of but was not found has been rejected or deleted, and is not to be waited for.
                self._newest = commands[-1].sequence if commands else cursor
            return commands

        return await persist(read)

    async def _announce(self, draft: Draft) -> None:
        """Spare callers who want only a run's outcome from reading every commit."""
        runs = draft.thread.runs
        for id in dict.fromkeys(
            event.run
            for event in draft.events
            if isinstance(event, RunCompleted | RunFailed | RunCancelled)
            or (isinstance(event, StepStarted) and isinstance(event.effect, Ask))
        ):
            for run in map(runs.__getitem__, (id, *runs[id].progress.followers)):
                data = encode(Outcome(view(draft.thread, self._agent.name, run), run.fingerprint))
                subject = self._store.subjects.feed(self._address, "outcome")
                await self._store.bus.publish(subject, data if len(data) <= MAX_MESSAGE_BYTES else b"")

    async def _commit(self, draft: Draft, cursor: int, lease: int | None, claims: int = 0) -> None:
        fold = self._fold
        if lease is None and not fold.thread.runs:
            # Rejections alone do not make a thread this agent's. The fold remembers them, so no cursor is needed.
            await self._store.log.append(fold, draft, agent=None, cursor=0, lease=None)
        else:
            await self._store.log.append(fold, draft, agent=self._agent.name, cursor=cursor, lease=lease, claims=claims)
        self._applied = cursor
        self._has_moved.set()
        if fold.number % SNAPSHOT_EVERY == 0:
            self._tasks.spawn(self._save(freeze(fold)))

    async def _save(self, snapshot: bytes) -> None:
        with suppress(UnavailableError):
            await self._store.log.snapshots.save(self._address, snapshot)
