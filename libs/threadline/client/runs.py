"""Start runs, follow them, and answer what they wait for."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Unpack

from msgspec import structs

from threadline.calls import Delta
from threadline.client.answers import Deciding, Signing, check_answer, make_answer
from threadline.client.feed import Committed, Detail, Feed
from threadline.client.requests import Asking, Naming, check_wait, make_start
from threadline.client.room import Room
from threadline.client.telling import Story, told
from threadline.client.watch import Watch, refuse
from threadline.core import admission
from threadline.core.commands import Cancel, Command, Pause, Resume, Signal, Start, serialise
from threadline.core.events import Entry
from threadline.core.options import Action
from threadline.core.runs import Run
from threadline.core.steps import CallAgent
from threadline.core.thread import Address
from threadline.core.values import check_name, digest
from threadline.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from threadline.presence import agent_is_up
from threadline.store import Store
from threadline.store.registry import BUILT_IN, CLOCK
from threadline.store.subjects import DEFAULT_TENANT

APPLY_SECONDS = 10.0
"""How long a call waits for a live worker to apply its command, which is stored either way."""

MAX_PROBED_CHILDREN = 8
"""Of the agents that a run waits for, how many are asked whether they have a worker."""

PRESENCE_SECONDS = 1.0
"""How long a worker that has answered counts as alive."""

Update = Entry | Delta | Run


class Runs:
    """`wait` is in seconds. A call returns sooner if the run ends or needs a person; with None, only then.

    Leaving a call early never stops a run. Only `cancel` does.
    """

    def __init__(self, store: Store, tenant: str = DEFAULT_TENANT) -> None:
        check_name("tenant", tenant)
        self.store = store
        self.tenant = tenant
        self._room = Room(store)
        self._seen_alive: dict[str, float] = {}

    async def run(self, agent: str, input: Any, *, wait: float | None = None, **arguments: Unpack[Asking]) -> Run:
        """Start a run, on a new thread by default. A repeat with the same `id` gives the same run."""
        return await self._run(agent, input, arguments, wait)

    async def stream(
        self, agent: str, input: Any, *, held: bool = False, **arguments: Unpack[Asking]
    ) -> AsyncGenerator[Update, None]:
        """Start a run as `run` does, and follow it as `watch` does."""
        async with started(self, agent, input, arguments) as watch:
            async for update in self._updates(watch, held):
                yield update

    async def watch(
        self, thread: str, id: str, *, after: int | None = None, held: bool = False
    ) -> AsyncGenerator[Update, None]:
        """A run's events and token deltas, and the `Run` whenever it changes, until it ends or needs a person.

        Events come from now on, or from after the event `after`. The last item is always the `Run`. Replies and results
        that hooks have not passed are left out of their events, unless `held`.
        """
        async with watching(self, thread, "*") as watch:
            watch.find(id)
            if after is not None and after < watch.fold.thread.position:
                story = Story(id, None, held=held)
                async for commit, _ in self.store.log.read(watch.address, 0, watch.fold.sequence):
                    for entry in story.read(commit):
                        if entry.id > after:
                            yield entry
            async for update in self._updates(watch, held):
                yield update

    async def get(self, thread: str, id: str, *, wait: float | None = 0) -> Run:
        check_wait(wait)
        async with watching(self, thread) as watch:
            watch.find(id)
            return await self._outcome(watch, wait)

    async def answer(self, thread: str, waiting: str, *, wait: float | None = 0, **decision: Unpack[Deciding]) -> Run:
        """Decide an item in `Run.waiting`. The same decision again is harmless, and another is a `ConflictError`."""
        answer = make_answer(waiting, decision)
        check_wait(wait)
        async with watching(self, thread) as watch:
            if failure := admission.objection(watch.fold.thread, answer):
                refuse(failure)
            run_id, earlier = watch.fold.thread.asked[waiting]
            watch.find(run_id)
            if earlier is None:
                if not watch.check(answer):
                    ask = next(ask for _, ask in watch.fold.thread.runs[run_id].asks if ask.id == waiting)
                    check_answer(ask, answer, self.store.bus.now())
                await self._apply(watch, answer)
            return await self._outcome(watch, wait, answer)

    async def cancel(self, thread: str, id: str) -> Run:
        """End a run. One that has ended already stays as it is."""
        async with watching(self, thread) as watch:
            watch.find(id)
            if not watch.run.has_ended:
                _spare_clock(watch)
                await self._apply(watch, Cancel(id), to_the_end=True)
            return await self._describe(watch)

    async def pause(self, thread: str, id: str, **signature: Unpack[Signing]) -> Run:
        """Let the steps in hand end, and start no other until `resume`."""
        return await self._control(thread, Pause(id, **signature), 0)

    async def resume(self, thread: str, id: str, *, wait: float | None = 0, **signature: Unpack[Signing]) -> Run:
        """A run that is not paused stays as it is."""
        return await self._control(thread, Resume(id, **signature), wait)

    async def signal(
        self, thread: str, run: str, name: str, value: Any = None, *, id: str | None = None, wait: float | None = 0
    ) -> Run:
        """Give a workflow a value that it waits for, or will. A repeat with the same `id` is harmless."""
        return await self._control(thread, Signal(run, name, value, id), wait)

    async def events(
        self, thread: str, *, after: int = 0, follow: bool = False, deltas: bool = False, held: bool = False
    ) -> AsyncGenerator[Entry | Delta, None]:
        """The thread's events after the event `after`. With `follow` it never ends, and the thread need not exist."""
        address = self._address(thread)
        # As in `Watch`, the inbox is read before the log.
        is_awaited = follow or await self.store.inbox.newest(address, None) > 0
        async with Feed(self.store, address, "*" if deltas else "commit", rests=True) as feed:
            feed.number, feed.sequence = await self.store.log.seek(address, after)
            items = feed.catch_up()
            while True:
                async for item in items:
                    if isinstance(item, Delta):
                        yield item
                    elif isinstance(item, Committed):
                        for entry in told(item.commit, held=held):
                            if entry.id > after:
                                yield entry
                if not follow:
                    break
                items = feed.next()  # type: ignore[assignment]
            if feed.number == 0 and not is_awaited:
                raise NotFoundError(f"There is no thread {thread!r}.")

    def _address(self, thread: str) -> Address:
        check_name("thread id", thread)
        return Address(self.tenant, thread)

    async def _run(
        self, agent: str, input: Any, arguments: Naming, wait: float | None, action: Action | None = None
    ) -> Run:
        check_callable(agent)
        return await self._start(agent, input, arguments, wait, action)

    async def _start(
        self, agent: str, input: Any, arguments: Naming, wait: float | None, action: Action | None = None
    ) -> Run:
        check_wait(wait)
        watch, start = await self._prepare(agent, input, arguments, action)
        async with watch:
            await watch.start(agent, start, self._room)
            return await self._outcome(watch, wait, start)

    async def _prepare(
        self, agent: str, input: Any, arguments: Naming, action: Action | None = None, *, detail: Detail = "outcome"
    ) -> tuple[Watch, Start]:
        start = make_start(input, arguments, f"run-{self.store.bus.unique()}", action)
        thread = arguments.get("thread")
        is_new = thread is None and arguments.get("id") is None
        if not is_new:
            serialise(start)  # Its fingerprint is needed before it is sent.
        if not await self.store.registry.knows(agent, self.tenant):
            raise NotFoundError(await self.store.registry.explain_unknown(agent, self.tenant))
        address = self._address(own_thread(str(start.id)) if thread is None else thread)
        return Watch(self.store, address, is_new=is_new, detail=detail), start

    async def _control(self, thread: str, command: Pause | Resume | Signal, wait: float | None) -> Run:
        serialise(command)
        check_wait(wait)
        async with watching(self, thread) as watch:
            watch.find(command.run)
            if not watch.run.has_ended:
                if isinstance(command, Pause):
                    _spare_clock(watch)
                await self._apply(watch, command)
            elif isinstance(command, Signal) and (failure := admission.objection(watch.fold.thread, command)):
                refuse(failure)
            return await self._outcome(watch, wait)

    async def _apply(self, watch: Watch, command: Command, *, to_the_end: bool = False) -> None:
        """`to_the_end` also waits for the run's last hooks."""
        await watch.send(command)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + APPLY_SECONDS
        while not watch.is_applied or (to_the_end and not watch.run.has_ended):
            if (left := deadline - loop.time()) <= 0 or not await self._has_worker(watch.agent):
                return
            async for _ in watch.next(left):
                pass

    async def _outcome(self, watch: Watch, wait: float | None, sent: Command | None = None) -> Run:
        loop = asyncio.get_running_loop()
        deadline = math.inf if wait is None else loop.time() + wait
        while not watch.is_settled and (left := deadline - loop.time()) > 0:
            async for _ in watch.next(left):
                pass
        if wait and not watch.is_settled:
            await watch.catch_up()  # Only outcomes may have been heard, and the run has moved meanwhile.
        if sent is not None:
            await watch.recheck(sent)
        return await self._describe(watch)

    async def _updates(self, watch: Watch, held: bool) -> AsyncGenerator[Update, None]:
        shown = await self._describe(watch)
        story = Story(shown.id, shown.joined, held=held)
        yield shown
        while not watch.is_settled:
            is_quiet = True
            async for item in watch.next(math.inf):
                is_quiet = False
                if not isinstance(item, Delta):
                    for entry in story.read(item):
                        yield entry
                elif story.covers(item.run):
                    yield item
            run = await self._describe(watch) if is_quiet else watch.run
            if run != shown or watch.is_settled:
                yield (shown := run)

    async def _describe(self, watch: Watch) -> Run:
        run = watch.run
        if run.has_ended or watch.is_settled:
            return run
        for agent in (run.agent, *_awaited_agents(watch)[:MAX_PROBED_CHILDREN]):
            if not await self._has_worker(agent):
                return structs.replace(run, phase="waiting", waiting_for=f"a worker for the agent {agent}")
        with suppress(UnavailableError):  # The run is worth giving without this.
            if not await self._room.is_left():
                return structs.replace(run, waiting_for="room in the store")
        return run

    async def _has_worker(self, agent: str) -> bool:
        now = asyncio.get_running_loop().time()
        if now - self._seen_alive.get(agent, -math.inf) > PRESENCE_SECONDS:
            if not await agent_is_up(self.store, agent):
                return False
            self._seen_alive[agent] = now
        return True


async def run_checked(client: Runs, agent: str, input: Any, *, wait: float | None, **arguments: Unpack[Asking]) -> Run:
    """As `client.run`, for input that Threadline has made itself. So `agent` may be a built-in workflow."""
    return await client._start(agent, input, arguments, wait)


def watching(client: Runs, thread: str, detail: Detail = "commit") -> Watch:
    return Watch(client.store, client._address(thread), detail=detail)


@asynccontextmanager
async def started(client: Runs, agent: str, input: Any, arguments: Asking) -> AsyncIterator[Watch]:
    """Start a run under a watch that began first, and so misses no delta."""
    check_callable(agent)
    watch, start = await client._prepare(agent, input, arguments, detail="*")
    async with watch:
        await watch.start(agent, start, client._room)
        yield watch


def own_thread(run: str) -> str:
    """A repeat of a request that names no thread must find the same one."""
    return f"thread-{digest(run)[:20]}"


def check_callable(agent: str) -> None:
    """A built-in workflow trusts its input, which could otherwise pass over a limit or forge a schedule."""
    check_name("agent name", agent)
    if agent in BUILT_IN:
        raise InvalidError(f"{agent} is Threadline's own. Publish to a topic, delay a run or set a schedule instead.")


def _awaited_agents(watch: Watch) -> list[str]:
    run = watch.fold.thread.runs.get(watch.run_id)
    return sorted({step.effect.agent for step in (run.open_steps if run else ()) if isinstance(step.effect, CallAgent)})


def _spare_clock(watch: Watch) -> None:
    """Its schedule would still be listed with a next tick, which would never come."""
    if watch.agent == CLOCK:
        raise ConflictError("This run is the clock of a schedule. Pause or delete that, with `threadline schedules`.")
