"""One run, told as `happenings`. Every protocol is a translation of these.

    told = await narrate_new(client, "support", "Hi", thread="t1", id="r1")   # a refusal is raised here
    async with aclosing(told):
        async for happening in told: ...

Nothing is kept between tellings, so any gateway can tell any run. What hooks have not passed is never told.
"""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterator
from contextlib import aclosing
from functools import wraps
from typing import Any, ParamSpec, Unpack, cast

from threadline.calls import Delta
from threadline.client import Client
from threadline.client.requests import Asking
from threadline.client.runs import started, watching
from threadline.client.watch import Watch
from threadline.core import events as ev
from threadline.core.patches import patched
from threadline.core.runs import Run
from threadline.core.steps import Ask, CallModel, ModelReply, ToolOutput
from threadline.core.thread import Thread
from threadline.core.values import Failure, as_text, digest
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.happenings import Happening
from threadline_gateway.protocols.writing import Writing, arguments_of, withdraws

P = ParamSpec("P")
Narration = AsyncGenerator[Happening, None]


def _once_accepted(tell: Callable[P, Narration]) -> Callable[P, Awaitable[Narration]]:
    """The narration is given once its request has been accepted. So a refusal can still be an HTTP status."""

    @wraps(tell)
    async def begin(*args: P.args, **kwargs: P.kwargs) -> Narration:
        first = await anext(narration := tell(*args, **kwargs))

        async def again() -> AsyncGenerator[Happening | None, None]:
            async with aclosing(narration):
                yield None  # Once it has come this far, closing it closes `narration`.
                yield first
                async for happening in narration:
                    yield happening

        await anext(whole := again())
        return cast(Narration, whole)

    return begin


@_once_accepted
async def narrate_new(
    client: Client,
    agent: str,
    input: Any,
    *,
    through_waits: bool = False,
    until_rest: bool = False,
    **arguments: Unpack[Asking],
) -> Narration:
    """Start a run as `client.run` does, and tell it. A repeat with the same `id` is told from its start."""
    async with (
        started(client, agent, input, arguments) as watch,
        aclosing(_narrate(client, watch, 0, (), through_waits, until_rest)) as happenings,
    ):
        async for happening in happenings:
            yield happening


@_once_accepted
async def narrate(
    client: Client,
    thread: str,
    run: str,
    *,
    after: int = 0,
    after_asking: Collection[str] = (),
    through_waits: bool = False,
    until_rest: bool = False,
) -> Narration:
    """Tell a run from its start, from after the event `after`, or from where the first of these items began to wait.

    A reply that was being written there is told whole. The telling ends as soon as a person is needed. With
    `until_rest` it goes on while the run's other steps do, and with `through_waits` until the run has ended.
    """
    async with watching(client, thread, "*") as watch:
        watch.find(run)
        async with aclosing(_narrate(client, watch, after, after_asking, through_waits, until_rest)) as happenings:
            async for happening in happenings:
                yield happening


async def run_of(narration: Narration) -> Run:
    """Takes the first happening."""
    first = await anext(narration)
    assert isinstance(first, told.Opened)
    return first.run


async def _narrate(
    client: Client, watch: Watch, after: int, after_asking: Collection[str], through_waits: bool, until_rest: bool
) -> Narration:
    thread = watch.fold.thread
    has_past = watch.run_id in thread.runs and thread.runs[watch.run_id].state != "queued"
    teller = _Teller(Thread(watch.address) if has_past else thread, watch.run_id, after, after_asking)
    yield told.Opened(watch.run)
    if has_past:
        async for commit, _ in client.store.log.read(watch.address, 0, watch.fold.sequence):
            for happening in teller.read(commit):
                yield happening
    for happening in teller.reach_present(watch.run):
        yield happening
    while not (watch.is_settled and _is_told(watch.run, through_waits, until_rest)):
        async for item in watch.next(math.inf):
            for happening in teller.hear(item) if isinstance(item, Delta) else teller.read(item):
                yield happening
            if not isinstance(item, Delta):
                for happening in teller.ask(watch.run):
                    yield happening
    for happening in teller.end_reply():
        yield happening
    yield told.Ended(watch.run)


def _is_told(run: Run, through_waits: bool, until_rest: bool) -> bool:
    return run.has_ended or not (through_waits or (until_rest and run.phase not in ("waiting", "idle")))


def id_of(kind: str, thread: str, run: str, step: str) -> str:
    """The id of a `reply` or a `call`."""
    return f"{kind}-{digest((thread, run, step))[:24]}"


class _Teller:
    """Reads every event of the thread from `thread` on. Until its place is reached, it only takes note."""

    def __init__(self, thread: Thread, run: str, after: int, after_asking: Collection[str]) -> None:
        self._thread, self._run, self._after, self._after_asking = thread.address.thread, run, after, after_asking
        self._state, self._prompt = thread.state, thread.prompt
        self._leader: str | None = None
        self._is_going = self._is_telling = False
        self._writing: Writing | None = None
        self._calls: dict[tuple[str, str], told.Called] = {}
        """Those with no result yet, by run and step."""
        self._held_up: dict[str, told.Called] = {}
        self._asked: dict[str, None] = {}
        self._said = ""
        self._answer: str | None = None
        """The last reply, if it was told and had text and no calls."""

    def read(self, commit: ev.Commit) -> Iterator[Happening]:
        for entry in ev.entries(commit):
            if self._is_going and not self._after_asking and entry.id > self._after:
                yield from self._begin()
            happenings = list(self._follow(entry.event))
            if self._is_telling:
                yield from happenings
            match entry.event:
                case ev.StepStarted(effect=Ask(id=id)) if id in self._after_asking:
                    yield from self._begin()

    def reach_present(self, run: Run) -> Iterator[Happening]:
        self._after, self._after_asking = 0, ()
        if self._is_going:
            yield from self._begin()
        yield from self.ask(run)

    def hear(self, delta: Delta) -> Iterator[Happening]:
        if self._writing is not None:
            yield from self._writing.hear(delta)

    def ask(self, run: Run) -> Iterator[Happening]:
        before, self._asked = self._asked, dict.fromkeys(item.id for item in run.waiting)
        yield from (told.Answered(id) for id in before if id not in self._asked)
        yield from (told.Asked(item, self._held_up.get(item.id)) for item in run.waiting if item.id not in before)

    def end_reply(self) -> Iterator[Happening]:
        if (writing := self._writing) is not None:
            self._writing = None
            yield told.ReplyEnded(writing.reply)

    def _begin(self) -> Iterator[Happening]:
        if not self._is_telling:
            self._is_telling = True
            yield told.StateIs(self._state)
            if self._writing is not None:
                yield told.ReplyBegan(self._writing.reply)

    def _follow(self, event: ev.Event) -> Iterator[Happening]:
        match event:
            case ev.PromptSet():
                self._prompt = event.prompt
            case ev.StateChanged():
                self._state = patched(self._state, event.patch)
                if self._is_going and event.patch:
                    yield told.StatePatched(event.patch)
            case ev.RunStarted(run=self._run):
                self._is_going = True
            case ev.RunJoined(run=self._run):
                self._leader = event.leader
            case ev.RunCompleted(run=self._run) | ev.RunFailed(run=self._run) | ev.RunCancelled(run=self._run):
                self._is_going, self._leader = False, None
                yield from self.end_reply()
                if isinstance(event, ev.RunCompleted) and withdraws(event, self._said):
                    yield from self._give_output(as_text(event.output))
            case ev.MessageAdded() if event.run in (self._run, self._leader) and withdraws(event):
                yield from self._take_back_answer()
            case ev.StepEvent() if event.run in (self._run, self._leader):
                yield from self._follow_step(event)

    def _follow_step(self, event: ev.StepEvent) -> Iterator[Happening]:
        writing = self._writing if self._writing and self._writing.step == event.step else None
        match event:
            case ev.StepStarted(effect=CallModel()):
                yield from self.end_reply()
                is_typed = self._prompt is not None and self._prompt.output_schema is not None
                reply = id_of("reply", self._thread, event.run, event.step)
                self._writing, self._answer = Writing(reply, event.run, event.step, is_typed=is_typed), None
                yield told.ReplyBegan(reply)
            case ev.StepStarted(effect=Ask(origin=None, of=str(of)) as ask) if (event.run, of) in self._calls:
                self._held_up[ask.id] = self._calls[event.run, of]
            case ev.StepCompleted(result=ModelReply() as result) if writing:
                yield from self._give_reply(writing, result)
            case ev.StepFailed() if writing:
                if withdraws(event):
                    yield from writing.take_back()
                yield from self.end_reply()
            case (
                ev.StepCompleted(result=ToolOutput() as outcome)
                | ev.StepSupplied(result=outcome)
                | ev.StepFailed(error=outcome)
                | ev.StepSkipped(error=outcome)
            ):
                yield from self._give_result(event, outcome)

    def _give_reply(self, writing: Writing, result: ModelReply) -> Iterator[Happening]:
        message = result.message
        yield from writing.finish(message)
        if message.text and not writing.is_typed:
            self._said, self._answer = message.text, writing.reply if self._is_telling and not message.calls else None
        for index, call in enumerate(message.calls, 1):
            step = f"{writing.step}.{index}"
            called = told.Called(
                writing.reply, id_of("call", self._thread, writing.run, step), call.name, arguments_of(call)
            )
            self._calls[writing.run, step] = called
            yield called
        yield from self.end_reply()

    def _give_result(self, event: ev.StepEvent, outcome: ToolOutput | Failure) -> Iterator[Happening]:
        if called := self._calls.pop((event.run, event.step), None):
            yield told.Returned(called.call, called.tool, outcome)

    def _give_output(self, text: str) -> Iterator[Happening]:
        yield from self._take_back_answer()
        reply = id_of("reply", self._thread, self._run, "output")
        yield from (told.ReplyBegan(reply), told.Said(reply, text), told.ReplyEnded(reply))

    def _take_back_answer(self) -> Iterator[Happening]:
        if (reply := self._answer) is not None:
            self._said, self._answer = "", None
            yield told.Retracted(reply)
