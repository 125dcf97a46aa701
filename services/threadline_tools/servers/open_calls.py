"""Calls on a connection of the 2025-11-25 revision, where a server asks a person while its call stays open.

Over streamable HTTP a question comes on its call's own stream. Otherwise nothing says whose it is, so it goes to a call
only once no other can have asked it, and is refused rather than guessed at.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from threadline.core.steps import UNKNOWN_OUTCOME, Decision, Question
from threadline.core.values import Failure
from threadline_tools.outcomes import Outcome, Unsent
from threadline_tools.servers.answers import Answers

HEAD_START_SECONDS = 1.0
TURN_SECONDS = 2.0
"""Most questions come at once. So a call that may ask gets a head start on the next, which waits at most this long."""

STRAY_SECONDS = 30.0
"""How long a call that was given up may still be at work in its server, and ask."""

_calling: ContextVar["OpenCall"] = ContextVar("calling")


def is_labelled() -> bool:
    """Whether the question in hand came on its call's own stream."""
    return _calling.get(None) is not None


class OpenCall:
    task: asyncio.Task[Outcome | Unsent]
    _given: asyncio.Future[Decision]
    deadline: asyncio.Timeout | None = None
    """It measures the server, so it is lifted while a person is asked."""

    def __init__(self, board: "Switchboard", tool: str, answers: Answers) -> None:
        self.tool = tool
        self.was_answered = False
        """Whether the server saw it through."""
        self.question: Question | None = None
        self._board = board
        self._answers = answers
        self._one_at_a_time = asyncio.Lock()
        self._decision: asyncio.Future[Decision] | None = None
        self._has_news = asyncio.Event()

    @property
    def is_waiting(self) -> bool:
        return self._decision is not None and not self._decision.done()

    async def begin(self, work: Callable[["OpenCall"], Coroutine[Any, Any, Outcome | Unsent]]) -> None:
        async def run() -> Outcome | Unsent:
            _calling.set(self)
            with self._board.line(self):
                outcome = await work(self)
                self.was_answered = not (isinstance(outcome, Failure) and outcome.code in (UNKNOWN_OUTCOME, "timeout"))
                return outcome

        async with self._turn():
            self.task = asyncio.create_task(run())
            self.task.add_done_callback(lambda _: self._has_news.set())

    async def answer(self, decision: Decision) -> None:
        """To the question that `next` gave last, unless the server has taken that back."""
        awaited = self._given
        async with self._turn():
            if not awaited.done():
                self._has_news.clear()
                awaited.set_result(decision)

    async def next(self) -> Outcome | Unsent | Question:
        """The call's end, or its next question. Cancelling this cancels the call."""
        try:
            while not self.task.done():
                if self.is_waiting and self._decision and self.question:
                    self._given = self._decision
                    return self.question
                self._has_news.clear()
                await self._has_news.wait()
        except asyncio.CancelledError:
            self.task.cancel()
            raise
        if self.task.cancelled():
            return Failure(UNKNOWN_OUTCOME, f"The connection was given up in the middle of {self.tool}.")
        return self.task.result()

    async def ask(self, question: Question) -> Decision | None:
        """None if the call ends first."""
        async with self._one_at_a_time:
            if (known := self._answers.take(question)) is not None:
                return known
            self.question = question
            decision = self._decision = asyncio.get_running_loop().create_future()
            self._has_news.set()
            self._set_deadline(None)
            try:
                await asyncio.wait([decision, self.task], return_when=asyncio.FIRST_COMPLETED)
                return decision.result() if decision.done() else None
            finally:
                decision.cancel()
                self._set_deadline(asyncio.get_running_loop().time() + self._board.timeout)

    def _set_deadline(self, when: float | None) -> None:
        if self.deadline is not None:
            with suppress(RuntimeError):  # The call has ended.
                self.deadline.reschedule(when)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Around what sets the server to work."""
        turn, has_turn = self._board.turn, False
        try:
            if self._board.may_ask(self.tool):
                with suppress(TimeoutError):
                    async with asyncio.timeout(TURN_SECONDS):
                        has_turn = await turn.acquire()
            yield
            if has_turn:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEAD_START_SECONDS):
                        await self._has_news.wait()
        except asyncio.CancelledError:
            if hasattr(self, "task"):
                self.task.cancel()
            raise
        finally:
            if has_turn:
                turn.release()


class Switchboard:
    """One connection's open calls."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.turn = asyncio.Lock()
        self._open: set[OpenCall] = set()
        self._asks: dict[str, bool] = {}
        """For each tool that has been called, whether it has been known to ask."""
        self._unplaced = 0
        self._strays_until = -math.inf

    def may_ask(self, tool: str) -> bool:
        return self._asks.get(tool, True)

    @contextmanager
    def line(self, call: OpenCall) -> Iterator[None]:
        self._open.add(call)
        try:
            yield
        finally:
            self._open.remove(call)
            if call.was_answered:
                self._asks.setdefault(call.tool, False)
            elif self.may_ask(call.tool) and not call.is_waiting:
                self._strays_until = asyncio.get_running_loop().time() + STRAY_SECONDS

    def hang_up(self) -> None:
        """Calls that wait for a person must not keep a failed connection from ending."""
        for call in self._open:
            if call.is_waiting:
                call.task.cancel()

    async def asker(self) -> OpenCall | None:
        """The call whose question has just come, if that can be known."""
        if (call := _calling.get(None)) is not None:
            self._asks[call.tool] = True
            return call if call in self._open else None
        if asyncio.get_running_loop().time() < self._strays_until:
            return None
        suspects = [call for call in self._open if not call.is_waiting] or list(self._open)
        self._unplaced += 1
        try:
            # The one that asked cannot end. If each has asked, none will, so the last to ask gives way.
            if 1 < len(suspects) <= self._unplaced:
                self._asks |= dict.fromkeys((call.tool for call in suspects), True)
                return None
            while len(suspects) > 1:
                await asyncio.wait([call.task for call in suspects], return_when=asyncio.FIRST_COMPLETED)
                if any(call.task.done() and not call.was_answered for call in suspects):
                    return None
                suspects = [call for call in suspects if not call.task.done()]
        finally:
            self._unplaced -= 1
        self._asks |= dict.fromkeys((call.tool for call in suspects), True)
        return suspects[0] if suspects else None
