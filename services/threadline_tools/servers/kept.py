"""Open calls that wait for a person. The answer comes with a new attempt, which any replica may get."""

import asyncio

import msgspec

from threadline.bus import Mailbox, Packet
from threadline.calls import Abandon, Call
from threadline.core.commands import Report
from threadline.core.steps import UNKNOWN_OUTCOME, CallTool, Question, Result
from threadline.core.values import Failure, encode
from threadline.executor import report_of
from threadline.store import Store
from threadline.tasks import Tasks
from threadline_tools.outcomes import Unsent
from threadline_tools.servers.answers import Bookmark
from threadline_tools.servers.open_calls import OpenCall

KEEP_SECONDS = 3600.0
MAX_KEPT = 256
"""In one replica. One more pushes out the oldest."""

PROBE_SECONDS = 1.0
MAX_SILENCES = 30

_ABANDON = encode(Abandon())


class KeptCalls:
    """Each listens on a subject of its own. It answers a `Call` with a `Report`, and an empty message with the like."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: dict[OpenCall, asyncio.Task[None]] = {}
        self._tasks = Tasks()

    async def settle(self, call: Call, open_call: OpenCall) -> Result | Failure | Unsent:
        """The call's end or else its question, for whose answer it is then kept."""
        outcome = await open_call.next()
        if not isinstance(outcome, Question):
            return outcome
        if len(self._waiting) >= MAX_KEPT:
            self._waiting.pop(next(iter(self._waiting))).cancel()
        token, is_listening = self._store.bus.unique(), asyncio.Event()
        self._waiting[open_call] = task = self._tasks.spawn(self._keep(token, open_call, is_listening))
        task.add_done_callback(lambda _: is_listening.set())
        await is_listening.wait()
        return Bookmark(call.attempt, kept=token).on(outcome)

    async def resume(self, token: str, call: Call) -> Result | Failure | None:
        """Give the last answer to the replica that keeps the call. None if the call is gone."""
        bus, subject = self._store.bus, self._store.subjects.kept_call(token)
        with bus.mailbox() as mailbox:
            try:
                await bus.publish(subject, encode(call), mailbox.subject)
                silences = 0
                while silences < MAX_SILENCES:
                    if (packet := await mailbox.get(PROBE_SECONDS)) is None:
                        silences += 1
                        await bus.publish(subject, b"", mailbox.subject)
                    elif packet.nobody:
                        break
                    elif packet.data:
                        report = msgspec.json.decode(packet.data, type=Report)
                        return report.error or report.result
                    else:
                        silences = 0
            except asyncio.CancelledError:
                self._tasks.spawn(bus.publish(subject, _ABANDON))
                raise
        return None

    async def stop(self, drain: float) -> None:
        """Calls that have their answers get `drain` seconds to end."""
        for task in self._waiting.values():
            task.cancel()
        await self._tasks.finish(drain)

    async def _keep(self, token: str, open_call: OpenCall, is_listening: asyncio.Event) -> None:
        bus, subject, task = self._store.bus, self._store.subjects.kept_call(token), asyncio.current_task()
        calls, is_kept_anew = Mailbox(subject, {}), False

        async def hear(packet: Packet) -> None:
            if not packet.data:
                await bus.publish(packet.reply, b"")
            elif packet.data != _ABANDON:
                calls.put(packet)
            elif task is not None:
                task.cancel()

        subscription = await bus.subscribe(subject, hear)
        try:
            is_listening.set()
            packet = await calls.get(KEEP_SECONDS)
            self._waiting.pop(open_call, None)
            if packet is not None:
                call = msgspec.json.decode(packet.data, type=Call)
                if (outcome := await self._go_on(call, open_call)) is not None:
                    is_kept_anew = isinstance(outcome, Question)
                    await bus.publish(packet.reply, report_of(call, outcome)[1])
        finally:
            if not is_kept_anew:
                self._waiting.pop(open_call, None)
                open_call.task.cancel()
            await subscription.unsubscribe()

    async def _go_on(self, call: Call, open_call: OpenCall) -> Result | Failure | None:
        may_repeat = isinstance(call.request, CallTool) and call.request.idempotent
        if open_call.task.cancelled() or (may_repeat and not open_call.is_waiting):
            return None
        had_ended = open_call.task.done()
        await open_call.answer(call.exchanges[-1].decision)
        outcome = await self.settle(call, open_call)
        if isinstance(outcome, Unsent) or (had_ended and getattr(outcome, "code", None) == UNKNOWN_OUTCOME):
            return None
        return outcome
