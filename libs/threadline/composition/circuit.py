"""A circuit breaker's rules. Nothing here does I/O or reads a clock.

Each call has an id, and a step that is repeated after a crash changes nothing the second time. An outcome counts only
in the period in which its call was let in, so a slow call from before the circuit opened cannot close it.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Self

from msgspec.structs import replace

from threadline.composition.pauses import check_count, seconds_of
from threadline.core.values import Record

MAX_FAILURES = 1000
REMEMBERED_CALLS = 256

Verdict = Literal["worked", "failed", "neither"]


class Circuit(Record, frozen=True, forbid_unknown_fields=False):
    period: int = 0
    """Counts each opening and closing."""
    failures: int = 0
    reset: float = 0.0
    """How long it was last opened for. 0 while it is closed."""
    until: float = 0.0
    """When the next trial may begin."""
    trial: str | None = None
    counted: tuple[str, ...] = ()
    """The latest calls whose outcomes changed it."""


@dataclass(frozen=True)
class Rules:
    failures: int
    reset: float
    longest_reset: float
    trial: float

    @classmethod
    def checked(
        cls, failures: int, reset: float | timedelta, longest: float | timedelta | None, trial: float | timedelta
    ) -> Self:
        check_count("A breaker's failures", failures, 1, MAX_FAILURES)
        first = seconds_of("A breaker's reset", reset)
        limit = 16 * first if longest is None else seconds_of("A breaker's longest_reset", longest)
        return cls(failures, min(first, limit), limit, seconds_of("A breaker's trial", trial))

    def admit(self, circuit: Circuit, call: str, now: float) -> Circuit:
        """The call may go ahead if the circuit is then closed, or names it as its trial."""
        if not circuit.reset or circuit.trial == call or now < circuit.until:
            return circuit
        # A trial that is cancelled never reports, so its place lapses.
        return replace(circuit, trial=call, until=now + self.trial)

    def count(self, circuit: Circuit, call: str, period: int, verdict: Verdict, now: float) -> Circuit:
        if period != circuit.period or call in circuit.counted:
            return circuit
        if verdict == "neither":
            return replace(circuit, trial=None, until=now) if circuit.trial == call else circuit
        counted = (*circuit.counted, call)[-REMEMBERED_CALLS:]
        if verdict == "worked":
            if circuit.reset:
                return Circuit(period + 1)
            return replace(circuit, failures=0, counted=counted) if circuit.failures else circuit
        if not circuit.reset and circuit.failures + 1 < self.failures:
            return replace(circuit, failures=circuit.failures + 1, counted=counted)
        reset = min(2 * circuit.reset or self.reset, self.longest_reset)
        return Circuit(period + 1, reset=reset, until=now + reset)
