"""Where the services meet their telemetry. What is off is None here, and its libraries are never imported."""

import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, NamedTuple

from threadline.calls import Request
from threadline.core.steps import Local, Result
from threadline.core.thread import Address
from threadline.core.values import Failure

if TYPE_CHECKING:
    from threadline.telemetry.meters import Meters
    from threadline.telemetry.tracing import Tracer

Outcome = Result | Failure

INTERRUPTED = Failure("cancelled", "The attempt was given up.")


class Attempt(NamedTuple):
    """One try at a step, in the process that makes it."""

    address: Address
    agent: str
    run: str
    step: str
    number: int
    request: Request | Local
    traceparent: str | None
    """Names the span of its run."""
    tool_call: str | None = None


class Instruments:
    meters: "Meters | None" = None
    tracer: "Tracer | None" = None

    @property
    def is_on(self) -> bool:
        return self.meters is not None or self.tracer is not None

    async def watch(self, attempt: Attempt, work: Awaitable[Outcome]) -> Outcome:
        """Do the work. Any span that it opens lies below the attempt's."""
        began = time.perf_counter()
        outcome: Outcome = INTERRUPTED
        with self.tracer.attempting(attempt) if self.tracer else nullcontext() as tell:
            try:
                outcome = await work
            except Exception as error:
                outcome = Failure("internal", type(error).__name__)
                raise
            finally:
                if tell:
                    tell(outcome)
                if self.meters:
                    self.meters.count_attempt(attempt, outcome, time.perf_counter() - began)
        return outcome

    def show_slots(self, limit: int, wanted: Callable[[], Mapping[str, int]]) -> None:
        """`wanted` gives the work in hand by agent, or under "" if all share the slots. Another thread calls it."""
        if self.meters:
            self.meters.show_slots(limit, wanted)

    def show_readiness(self, is_ready: Callable[[], bool]) -> None:
        if self.meters:
            self.meters.probes.watch(is_ready)


instruments = Instruments()
"""This process's. `telemetry.setup` turns them on."""


def current_traceparent() -> str | None:
    """The span that this code runs in, whoever set up OpenTelemetry. Without its API loaded there can be none."""
    get_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if get_span is None or not (span := get_span().get_span_context()).is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
