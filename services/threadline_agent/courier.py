"""The owner's half of `threadline.calls`: see one attempt at a step through to a report, or find that it is lost."""

import asyncio
from collections.abc import Awaitable, Callable
from enum import Enum, auto

import msgspec
import structlog

from threadline.bus import Mailbox
from threadline.calls import Call, ModelRequest, Probe, Request, Working
from threadline.core import events as ev
from threadline.core import window
from threadline.core.commands import Report
from threadline.core.loop.definition import Definition
from threadline.core.recovery import MAX_ATTEMPTS
from threadline.core.run_state import Step
from threadline.core.steps import (
    UNKNOWN_OUTCOME,
    CallModel,
    CallTool,
    Generate,
    Reconcile,
    Sent,
    Summarise,
    needs_ticket,
)
from threadline.core.thread import Thread
from threadline.core.values import Failure, encode
from threadline.errors import TooLargeError
from threadline.store import Store
from threadline.tasks import persist
from threadline.telemetry.instruments import instruments

log = structlog.get_logger()

CALL_LIFETIME = 300.0
PROBE_SECONDS = 1.0
MAX_ABSENCES = 5
"""Probes in a row that find no holder. Several, since an executor may be reconnecting or yet to read the call."""

MAX_SILENCES = 30
"""Probes in a row that reach a holder who says nothing: it is frozen, or its event loop is blocked."""

SECOND_LOOK_SECONDS = 0.3
RESEND_SECONDS = 0.25
STALL_SECONDS = 20.0
"""How long a thread keeps its slot for a service that is down. After that it rests on a timer between tries."""

SHORTEST_REST, LONGEST_REST = 5.0, 600.0
"""A rest is a quarter of the outage so far, within these bounds. Each costs three commits."""

News = Report | ev.StepLost | ev.StepStalled | ev.StepResumed | ev.TimerSet

_replies = msgspec.json.Decoder(Report | Working)
_PROBE = encode(Probe())


class Heard(Enum):
    WORKING = auto()
    NOBODY = auto()
    NOTHING = auto()


def make_call(thread: Thread, agent: Definition, step: Step) -> Call:
    """It gets its time to expire when it is sent."""
    run, effect = thread.current, step.effect
    assert run is not None and isinstance(effect, Sent)
    speaker = agent.speaker(thread)
    request: Request
    if isinstance(effect, CallModel | Summarise | Generate):
        is_quiet = not isinstance(effect, CallModel) or (
            "after_model" in speaker.hooks and not speaker.only_watches_replies
        )
        request = ModelRequest(*window.request(thread, effect), effect.allowance, is_quiet)
    else:
        request = effect
    tenant, name = thread.address.tenant, thread.address.thread
    state = thread.state if isinstance(effect, CallTool | Reconcile) else {}
    who, owner = (run.user, run.metadata), None if speaker is agent else agent.name
    which = (tenant, name, speaker.name, run.id, step.id, step.attempt)
    declared = isinstance(effect, CallTool) and speaker.declares(effect.toolbox, effect.tool)
    call = Call(*which, 0, request, *who, state, step.exchanges, owner, declared=declared)
    if instruments.tracer is None or run.traceparent is None:
        return call
    ids = {f"{run.turn}.{index}": asked.id for index, asked in enumerate(run.progress.calls, 1)}
    traceparent = instruments.tracer.below(thread.address, run)
    return msgspec.structs.replace(call, traceparent=traceparent, tool_call=ids.get(step.id))


class Courier:
    _mailbox: Mailbox

    def __init__(
        self,
        store: Store,
        step: Step,
        call: Call,
        tell: Callable[[News], None],
        read_inbox: Callable[[], Awaitable[None]],
    ) -> None:
        self._store = store
        self._bus = store.bus
        self._step = step
        self._call = call
        self._tell = tell
        self._read_inbox = read_inbox
        self._key = call.address.key(call.run, call.step)
        self._holder = store.subjects.holder(self._key, call.attempt)
        self._is_stalled = step.waiting_for is not None
        self._checked = step.since
        if isinstance(call.request, ModelRequest):
            self._subject, self._needs = store.subjects.model_calls, "the llm service"
        else:
            self._subject = store.subjects.tool_calls(call.request.toolbox)
            service = "memory" if call.request.toolbox.startswith("memory/") else "tools"
            self._needs = f"the {service} service, for {call.request.toolbox}"

    async def run(self, *, is_fresh: bool) -> None:
        """`is_fresh` says that this owner committed the intent, so that nobody can have sent the call before."""
        with self._bus.mailbox() as self._mailbox:
            try:
                self._tell(await self._carry(is_fresh))
            except TooLargeError as error:
                failure = Failure("too_large", f"The request cannot be sent: {error}")
                self._tell(Report(self._call.run, self._call.step, self._call.attempt, error=failure))
            except Exception as error:
                log.exception("a courier failed", thread=self._call.thread, run=self._call.run)
                self._tell(ev.StepLost(self._call.run, self._call.step, f"Its worker raised {type(error).__name__}."))

    async def _carry(self, is_fresh: bool) -> News:
        news: News | None = None
        if not is_fresh:
            news = await self._attend(Heard.NOTHING, absences=2, pause=SECOND_LOOK_SECONDS)
            news = news or await self._conclude(was_sent=not self._is_stalled)
        while news is None:
            heard = await self._send()
            if not isinstance(heard, Heard):
                return heard
            # A frozen executor takes calls until the server drops it. Growing patience makes the attempts last.
            patience = MAX_ABSENCES * min(self._call.attempt, MAX_ATTEMPTS)
            news = await self._attend(heard, patience, PROBE_SECONDS) or await self._conclude(was_sent=True)
        return news

    async def _send(self) -> Heard | Report | ev.TimerSet:
        """Send the call until an executor is there to get it, or it is time to rest."""
        call, began = self._call, self._step.stalled_at or self._bus.now()
        while True:
            # Once it has stalled, an empty message goes first, since the call may be large.
            if not self._is_stalled or await self._bus.request(self._subject, b"", PROBE_SECONDS) is not None:
                data = encode(msgspec.structs.replace(call, expires=self._bus.now() + CALL_LIFETIME))
                await self._bus.publish(self._subject, data, self._mailbox.subject)
                heard = await self._listen(PROBE_SECONDS)
                if heard is not Heard.NOBODY:
                    return heard
            stalled_for = self._bus.now() - began
            if not self._is_stalled or stalled_for > STALL_SECONDS:
                self._is_stalled = True
                self._tell(ev.StepStalled(call.run, call.step, self._needs, self._checked))
            if stalled_for > STALL_SECONDS:
                rest = min(max(stalled_for / 4, SHORTEST_REST), LONGEST_REST)
                return ev.TimerSet(call.run, call.step, round(self._bus.now() + rest, 3))
            await asyncio.sleep(RESEND_SECONDS)

    async def _attend(self, heard: Heard | Report, absences: int, pause: float) -> Report | None:
        """Probe the holder until it reports. None if there is no holder, or it has stopped answering."""
        absent = silent = 0
        while not isinstance(heard, Report):
            if heard is Heard.WORKING:
                absent, silent, absences, pause = 0, 0, MAX_ABSENCES, PROBE_SECONDS
                if self._is_stalled:
                    self._is_stalled = False
                    self._tell(ev.StepResumed(self._call.run, self._call.step))
            if absent >= absences or silent >= MAX_SILENCES:
                return None
            if heard is not Heard.NOTHING and isinstance(report := await self._listen(pause), Report):
                return report
            was_connected = self._bus.is_connected
            if was_connected:
                await self._bus.publish(self._holder, _PROBE, self._mailbox.subject)
            heard = await self._listen(PROBE_SECONDS)
            absent += heard is Heard.NOBODY
            silent += heard is Heard.NOTHING and was_connected
        return heard

    async def _conclude(self, *, was_sent: bool) -> News | None:
        """Nobody holds the attempt. None means that it never began, and is to be sent."""
        call, effect = self._call, self._step.effect
        if needs_ticket(effect):
            now = self._bus.now()
            if not await persist(lambda: self._store.tickets.may_be_taken(self._key, call.attempt, self._checked)):
                self._checked = now
                return None
            # The ticket may have been taken since the last probe, by an executor that is alive.
            await self._bus.publish(self._holder, _PROBE, self._mailbox.subject)
            heard = await self._listen(PROBE_SECONDS)
            if heard not in (Heard.NOBODY, Heard.NOTHING) and (report := await self._attend(heard, 1, 0)):
                return report
            was_sent = True
        # A holder stores its report before it lets go. If one is there, the owner cancels this courier.
        await self._read_inbox()
        return ev.StepLost(call.run, call.step, "Its executor stopped before it reported.") if was_sent else None

    async def _listen(self, timeout: float) -> Heard | Report:
        packet = await self._mailbox.get(timeout)
        if packet is None or not packet.data:
            return Heard.NOTHING if packet is None else Heard.NOBODY
        call = self._call
        try:
            reply: Report | Working = _replies.decode(packet.data)
            if isinstance(reply, Working):
                return Heard.WORKING
            if (reply.run, reply.step, reply.attempt) == (call.run, call.step, call.attempt):
                return reply
            problem = "it names another step"
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            problem = str(error)
        return Report(call.run, call.step, call.attempt, error=Failure(UNKNOWN_OUTCOME, f"Bad report: {problem}."))
