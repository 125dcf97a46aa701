"""Keeps a courier out for each running step of a thread, or does it here, and collects what comes of them."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from threadline.calls import Abandon, Confirm, Probe
from threadline.core import events as ev
from threadline.core.commands import Report
from threadline.core.draft import Draft
from threadline.core.loop.definition import Definition
from threadline.core.run_state import Step
from threadline.core.steps import Local, Result, Sent
from threadline.core.thread import Address, Thread
from threadline.core.values import Failure, encode
from threadline.store import Store
from threadline.tasks import Tasks, persist
from threadline.telemetry import instruments as telemetry
from threadline.telemetry.instruments import instruments
from threadline_agent.courier import PROBE_SECONDS, Courier, News, make_call

Attempt = tuple[str, str, int]
"""A run, a step and the number of the attempt."""

ABANDON_PAUSES = (0.05, 0.1, 0.25, 0.6, 1.0, 3.0, 0.0)
"""What follows each Abandon that finds no holder. They span as long as a courier would look for one."""

_DONE_BY_SOMEONE = Sent | Local
_CONFIRM = encode(Confirm())
_PROBE = encode(Probe())
_ABANDON = encode(Abandon())


def _running(thread: Thread) -> dict[Attempt, Step]:
    if (run := thread.current) is None:
        return {}
    steps = (step for step in run.own_steps if step.state == "running" and isinstance(step.effect, _DONE_BY_SOMEONE))
    return {(run.id, step.id, step.attempt): step for step in steps}


def _movable(thread: Thread) -> dict[Attempt, Step]:
    if (run := thread.current) is None or run.is_parked or run.asking("code_changed") or run.dormancy:
        return {}
    return {attempt: step for attempt, step in _running(thread).items() if step.due is None}


class Dispatch:
    """An owner's turn calls `begin` and `take_news` before it decides, and `follow` after it commits."""

    def __init__(
        self, store: Store, agent: Definition, address: Address, tasks: Tasks, wake: Callable[[], None]
    ) -> None:
        self._store = store
        self._agent = agent
        self._address = address
        self._tasks = tasks
        self._wake = wake
        self._couriers: dict[Attempt, asyncio.Task[None]] = {}
        self._local: dict[Attempt, asyncio.Task[Any]] = {}
        self._news: list[tuple[Attempt, News]] = []
        self._doubters: list[asyncio.Future[None]] = []
        self._were_running: list[Attempt] = []
        self._reported: list[Attempt] = []

    def has_work(self, thread: Thread) -> bool:
        return bool(_movable(thread))

    @property
    def is_working_here(self) -> bool:
        """Whether the user's code is running in this process, or has a result that is not committed."""
        return bool(self._local)

    async def let_work_end(self, patience: float) -> None:
        if self._local:
            await asyncio.wait(self._local.values(), timeout=patience)

    def doubters(self) -> list[asyncio.Future[None]]:
        """Couriers that found no holder, and wait for the inbox to be read to its end before they conclude anything."""
        self._doubters = [doubter for doubter in self._doubters if not doubter.done()]
        return list(self._doubters)

    def begin(self, thread: Thread) -> None:
        self._were_running = list(_running(thread))

    def take_news(self, thread: Thread) -> Iterator[News]:
        news, self._news = self._news, []
        for attempt, item in news:
            if isinstance(item, Report):
                self._reported.append(attempt)
                yield item
            elif attempt in _running(thread):
                yield item

    async def void_tickets(self, thread: Thread) -> None:
        """Take the ticket of each attempt that is being given up, so that a call still on its way can never start."""
        for run, step, attempt in self._were_running:
            if (run, step, attempt) in thread.unheard:
                await persist(partial(self._store.tickets.take, self._address.key(run, step), attempt, "void"))

    async def follow(self, draft: Draft, satisfied: Iterable[asyncio.Future[None]]) -> None:
        """Bring the world in line with what was just committed."""
        thread = draft.thread
        running, movable = _running(thread), _movable(thread)
        for attempt in self._reported:
            await self._store.bus.publish_at_leisure(self._holder(attempt), _CONFIRM)
        heard = {*self._reported, *self._lost(draft)}
        for attempt in self._were_running:
            if attempt not in running and attempt not in heard:
                self._tasks.spawn(self._abandon(attempt))
        self._reported = []
        for tasks in (self._couriers, self._local):
            for attempt in [attempt for attempt in tasks if attempt not in movable]:
                tasks.pop(attempt).cancel()
        for doubter in satisfied:
            if not doubter.done():
                doubter.set_result(None)

        begun = {
            (event.run, event.step) for event in draft.events if isinstance(event, ev.StepStarted | ev.StepRetried)
        }
        for attempt, step in movable.items():
            if isinstance(step.effect, Local):
                if attempt not in self._local:
                    self._local[attempt] = self._do(thread, attempt, step)
            elif attempt not in self._couriers:
                call = make_call(thread, self._agent, step)
                courier = Courier(self._store, step, call, partial(self._hear, attempt), self._read_inbox)
                self._couriers[attempt] = self._tasks.spawn(courier.run(is_fresh=attempt[:2] in begun))

    async def _abandon(self, attempt: Attempt) -> None:
        """The call may still be on its way to an executor, or the executor's subscription on its way to the server."""
        bus = self._store.bus
        with bus.mailbox() as mailbox:
            for pause in ABANDON_PAUSES:
                await bus.publish(self._holder(attempt), _ABANDON, mailbox.subject)
                reply = await mailbox.get(PROBE_SECONDS)
                if reply is None or not reply.nobody:
                    return
                await asyncio.sleep(pause)

    def _do(self, thread: Thread, attempt: Attempt, step: Step) -> asyncio.Task[Any]:
        def report(task: asyncio.Task[Result | Failure]) -> None:
            if not task.cancelled():
                outcome = Failure("internal", "Its worker raised an error.") if task.exception() else task.result()
                result, error = (None, outcome) if isinstance(outcome, Failure) else (outcome, None)
                self._hear(attempt, Report(*attempt, result, error))

        speaker, run = self._agent.speaker(thread), thread.runs[attempt[0]]
        assert speaker.work is not None and isinstance(step.effect, Local)
        work = speaker.work(thread, run, step)
        if instruments.is_on:
            parent = instruments.tracer.below(self._address, run) if instruments.tracer else None
            watched = telemetry.Attempt(self._address, speaker.name, *attempt, step.effect, parent)
            task = self._tasks.spawn(instruments.watch(watched, work))
            task.add_done_callback(lambda _: work.close())  # It may have been cancelled before it began.
        else:
            task = self._tasks.spawn(work)
        task.add_done_callback(report)
        return task

    def _lost(self, draft: Draft) -> list[Attempt]:
        """Attempts whose executor may only be slow. They are left to finish, since a late result settles the doubt."""
        lost = [(event.run, event.step) for event in draft.events if isinstance(event, ev.StepLost)]
        return [attempt for attempt in draft.thread.unheard if attempt[:2] in lost] if lost else []

    def stop(self) -> None:
        for task in (*self._couriers.values(), *self._local.values()):
            task.cancel()

    def _hear(self, attempt: Attempt, news: News) -> None:
        self._news.append((attempt, news))
        self._wake()

    async def _read_inbox(self) -> None:
        self._doubters.append(doubter := asyncio.get_running_loop().create_future())
        self._wake()
        await doubter

    async def reassure(self) -> None:
        """Tell executors whose reports await a commit to keep waiting. A deposit would only add to the load."""
        unheard = [attempt for attempt, news in self._news if isinstance(news, Report)]
        for attempt in self._reported + unheard:
            await self._store.bus.publish(self._holder(attempt), _PROBE)

    def _holder(self, attempt: Attempt) -> str:
        run, step, number = attempt
        return self._store.subjects.holder(self._address.key(run, step), number)
