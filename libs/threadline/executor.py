"""The executor's half of `threadline.calls`: do each attempt at most once, and hold its result until it is safe."""

import asyncio
from collections.abc import Awaitable, Callable, Container
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from threadline.bus import Packet, Subscription
from threadline.calls import Call, Confirm, Probe, Signal, Working
from threadline.core.commands import Report
from threadline.core.steps import CANNOT_TELL, UNKNOWN_OUTCOME, CallTool, Reconcile, Result, needs_ticket
from threadline.core.values import MAX_VALUE_BYTES, Failure, encode
from threadline.logs import ABOUT
from threadline.presence import answer_pings
from threadline.store import Store
from threadline.tasks import Tasks, persist
from threadline.telemetry.instruments import Attempt, instruments
from threadline.turns import Turns

log = structlog.get_logger()

CONFIRM_SECONDS = 3.0
"""How long a result waits for a word from its owner before it is put in the thread's inbox."""

RELEASE_PROBES, RELEASE_PAUSE = 16, 0.25
"""How long an inquiry waits for the attempt in question to be let go. It covers `CONFIRM_SECONDS`."""

MAX_BACKLOG = 10_000
"""Calls that may wait for a free slot. One more is ignored, and its owner takes it for lost."""

RESERVE = 1000
"""Places beyond those, for tenants who are not the cause. Each may have as many as it leaves free."""

Perform = Callable[[Call], Awaitable[Result | Failure]]
"""Does the work. It is cancelled if the run is, and it enforces its own timeout."""

Straggler = asyncio.Future[Any]
"""Gives a `Result` or a `Failure`, unless it ends by being cancelled."""

_calls = msgspec.json.Decoder(Call)
_signals = msgspec.json.Decoder(Signal)
_WORKING = encode(Working())
_PROBE = encode(Probe())


class Executor:
    def __init__(self, store: Store, slots: int) -> None:
        self._store = store
        self._turns = Turns(slots)
        self._capacity = slots + MAX_BACKLOG
        self._held: dict[str, _Attempt] = {}
        self._queues: list[Subscription] = []
        self._tasks = Tasks()
        instruments.show_slots(slots, lambda: {"": self._turns.wanted})

    async def serve(self, subject: str, perform: Perform, tools: Container[str] | None = None) -> None:
        """Take a share of the calls sent to `subject`. `tools` are all that it has, if they are fixed by its code."""

        async def accept(packet: Packet) -> None:
            if not packet.data:
                if packet.reply:
                    await self._store.bus.publish(packet.reply, _WORKING)
                return
            try:
                call = _calls.decode(packet.data)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                log.warning("ignored a malformed call", subject=subject, reason=str(error))
                return
            key = call.address.key(call.run, call.step)
            holder = self._store.subjects.holder(key, call.attempt)
            if held := self._held.get(holder):
                await held.answer(packet.reply)
            elif call.expires < self._store.bus.now():
                log.warning(
                    "ignored an expired call; do the clocks agree?",
                    tenant=call.tenant,
                    thread=call.thread,
                    run=call.run,
                )
            elif _is_for_another_version(call, tools):
                if packet.reply:
                    await self._store.bus.publish(packet.reply, b"")
            elif self._has_room_for(call.tenant):
                attempt = self._held[holder] = _Attempt(self._store, call, key, packet.reply)
                attempt.task = self._tasks.spawn(self._hold(holder, attempt, perform))

        self._queues.append(await self._store.bus.subscribe(subject, accept, queue="executors"))

    def _has_room_for(self, tenant: str) -> bool:
        over = len(self._held) - self._capacity
        return over < 0 or self._turns.waiting(tenant) < RESERVE - over

    async def serve_toolbox(self, name: str, perform: Perform, tools: Container[str] | None = None) -> None:
        subjects = self._store.subjects
        await self.serve(subjects.tool_calls(name), perform, tools)
        self._queues.append(await answer_pings(self._store, subjects.ping_toolbox(name), _WORKING))

    def linger(self, call: Call, work: Straggler) -> None:
        """From `perform`: this work was told to stop, and may go on. Its attempt is held until it ends."""
        holder = self._store.subjects.holder(call.address.key(call.run, call.step), call.attempt)
        if needs_ticket(call.request) and holder in self._held:
            self._held[holder].straggler = work

    async def pause(self) -> None:
        """Take no more calls until `serve` is called again. Those in hand go on."""
        while self._queues:
            await self._queues.pop().drain()

    async def stop(self, drain: float) -> None:
        """Take no more calls, and give those in hand `drain` seconds to end."""
        await self.pause()
        await self._tasks.finish(drain)

    async def _hold(self, holder: str, attempt: "_Attempt", perform: Perform) -> None:
        # The subscription comes before the ticket and ends after the deposit. So an owner who finds no holder, and then
        # nothing in the inbox, knows that a taken ticket has lost its executor.
        subscription = await self._store.bus.subscribe(holder, attempt.on_signal)
        ABOUT.set((attempt.call.tenant, attempt.call.thread, attempt.call.run))
        try:
            try:
                await self._turns.take(attempt.call.tenant, attempt.call.thread)
                try:
                    outcome = await attempt.perform(perform)
                finally:
                    self._turns.give_back()
                if outcome is not None:
                    await attempt.deliver(outcome)
            except asyncio.CancelledError:
                if not attempt.is_abandoned or attempt.task.uncancel():
                    raise
            await attempt.report_late()
        finally:
            del self._held[holder]
            await subscription.unsubscribe()


class _Attempt:
    task: asyncio.Task[None]

    def __init__(self, store: Store, call: Call, key: str, owner: str) -> None:
        self._store = store
        self.call = call
        self._key = key
        self._owner = owner
        self._report: bytes | None = None
        self._is_expected = False
        self.is_abandoned = False
        self.straggler: Straggler | None = None
        self._confirmed: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    async def on_signal(self, packet: Packet) -> None:
        signal = _signals.decode(packet.data)
        if isinstance(signal, Confirm):
            self._decide(confirmed=True)
        elif isinstance(signal, Probe):
            if packet.reply:
                await self.answer(packet.reply)
            else:
                self._is_expected = True
        elif self._report is None and not self.is_abandoned:
            self.is_abandoned = True
            self.task.cancel()

    def _wait_for_owner(self) -> None:
        self._is_expected = False
        self._timer = asyncio.get_running_loop().call_later(CONFIRM_SECONDS, self._lose_patience)

    def _lose_patience(self) -> None:
        if self._is_expected:
            self._wait_for_owner()
        else:
            self._decide(confirmed=False)

    def _decide(self, confirmed: bool) -> None:
        if not self._confirmed.done():
            self._confirmed.set_result(confirmed)

    async def answer(self, owner: str) -> None:
        self._owner = owner or self._owner
        if self._owner:
            await self._store.bus.publish(self._owner, self._report or _WORKING)

    async def perform(self, perform: Perform) -> Result | Failure | None:
        """None if the attempt is someone else's."""
        call = self.call
        if isinstance(call.request, Reconcile) and await self._is_still_held(call.request):
            # "Not done" would be true only for the moment, and the retry would do it twice.
            return Failure(CANNOT_TELL, f"The call to {call.request.tool} may still be running.")
        ticketed = needs_ticket(call.request)
        if ticketed:
            taker = self._store.bus.unique()
            if not await persist(lambda: self._store.tickets.take(self._key, call.attempt, taker)):
                return None
        try:
            if not instruments.is_on:
                return await perform(call)
            which = (call.address, call.agent, call.run, call.step, call.attempt)
            return await instruments.watch(
                Attempt(*which, call.request, call.traceparent, call.tool_call), perform(call)
            )
        except Exception as error:
            log.exception("an executor failed", thread=call.thread, run=call.run, step=call.step)
            return Failure(UNKNOWN_OUTCOME if ticketed else "internal", f"Its executor raised {type(error).__name__}.")

    async def _is_still_held(self, inquiry: Reconcile) -> bool:
        """Silence counts as yes: a frozen executor may wake and act."""
        holder = self._store.subjects.holder(self.call.idempotency_key, inquiry.attempt)
        for _ in range(RELEASE_PROBES):
            with self._store.bus.mailbox() as mailbox:
                await self._store.bus.publish(holder, _PROBE, mailbox.subject)
                if (reply := await mailbox.get(RELEASE_PAUSE)) and reply.nobody:
                    return False
            await asyncio.sleep(RELEASE_PAUSE)
        return True

    async def report_late(self) -> None:
        if self.straggler is not None:
            await asyncio.wait([self.straggler])
            if not self.straggler.cancelled():
                await _deposit(self._store, self.call, report_of(self.call, self.straggler.result())[0])

    async def deliver(self, outcome: Result | Failure) -> None:
        report, self._report = report_of(self.call, outcome)
        await self.answer(self._owner)
        self._wait_for_owner()
        confirmed = await self._confirmed
        self._timer.cancel()
        if not confirmed:
            await _deposit(self._store, self.call, report)


def _is_for_another_version(call: Call, tools: Container[str] | None) -> bool:
    return call.declared and tools is not None and isinstance(call.request, CallTool) and call.request.tool not in tools


def report_of(call: Call, outcome: Result | Failure) -> tuple[Report, bytes]:
    """The report and its encoding. An outcome that cannot be sent becomes a failure that says so."""
    if isinstance(outcome, Failure):
        report = Report(call.run, call.step, call.attempt, error=outcome)
    else:
        report = Report(call.run, call.step, call.attempt, outcome)
    error = Failure("invalid_result", "It ran, but its result is not valid Unicode or JSON.")
    with suppress(UnicodeError, TypeError, RecursionError):
        data = encode(report)
        if len(data) <= MAX_VALUE_BYTES:
            return report, data
        error = Failure(
            "too_large", f"It ran, but its result of {len(data)} bytes is over the {MAX_VALUE_BYTES} allowed."
        )
    return report_of(call, error)


async def _deposit(store: Store, call: Call, report: Report) -> None:
    await persist(lambda: store.inbox.send(call.address, call.owner or call.agent, report))
