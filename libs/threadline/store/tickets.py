"""Tickets: the right to make one attempt at an effect that must not happen twice."""

from threadline.bus import Bus
from threadline.bus.base import WrongSequenceError
from threadline.store.subjects import TICKET_LIFETIME, Subjects

CLOCK_MARGIN = 900.0
"""How far the clocks of workers and servers may differ, in seconds."""


class Tickets:
    def __init__(self, bus: Bus, subjects: Subjects) -> None:
        self._bus = bus
        self._subjects = subjects

    async def take(self, key: str, attempt: int, taker: str) -> bool:
        """Whether `taker` has the ticket. Safe to repeat, with the same `taker`, after an answer was lost."""
        subject = self._subjects.ticket(key, attempt)
        try:
            await self._bus.append(subject, taker.encode(), expect=0)
        except WrongSequenceError:
            ticket = await self._bus.last(self._subjects.TICKETS, subject)
            return ticket is not None and ticket.data == taker.encode()
        return True

    async def may_be_taken(self, key: str, attempt: int, since: float) -> bool:
        """Whether anyone may have taken the ticket after `since`. One that could have expired counts."""
        ticket = await self._bus.last(self._subjects.TICKETS, self._subjects.ticket(key, attempt))
        return ticket is not None or self._bus.now() - since > TICKET_LIFETIME - CLOCK_MARGIN
