"""A circuit breaker that every worker shares: one record for each tenant and name, changed by compare-and-set."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from threadline.bus.base import WrongSequenceError
from threadline.client import Client
from threadline.composition.circuit import Circuit, Rules, Verdict
from threadline.composition.parts import Composition, as_name, pure_types
from threadline.composition.recovery import attempt
from threadline.core.values import encode
from threadline.errors import BusyError
from threadline.failures import AgentError, ResourceError
from threadline.runnable import Flow, Runnable
from threadline.tasks import persist
from threadline.workflows.context import WorkflowContext

MAX_RACES = 16
PATIENCE = 30.0
"""How long a change waits out an outage, or other writers."""

_CALLERS_OWN = ("budget_exhausted", "child_cancelled", "circuit_open", "denied", "invalid_arguments", "invalid_input")
"""These say nothing about the health of what is called."""


def circuit_breaker(
    part: Runnable[Any, Any], name: str, rules: Rules, when: Callable[[AgentError], bool] | None
) -> Flow[Any, Any]:
    as_name("breaker's name", name)
    counts = when or (lambda error: error.code not in _CALLERS_OWN)
    pure_types("when", counts)

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        call = (await ctx.uuid()).hex

        async def enter_breaker() -> int:
            circuit = await _change(ctx.client, name, lambda circuit, now: rules.admit(circuit, call, now))
            if circuit.reset and circuit.trial != call:
                left = max(circuit.until - ctx.client.store.bus.now(), 0)
                when_next = "A trial call is under way." if circuit.trial else f"Try again in {left:.1f} s."
                raise ResourceError(f"The circuit {name} is open. {when_next}", code="circuit_open", retryable=True)
            return circuit.period

        async def leave_breaker() -> None:
            await _change(ctx.client, name, lambda circuit, now: rules.count(circuit, call, period, verdict, now))

        # A fork's calls are real, so they count, and nobody need approve of that.
        period = await ctx.step(enter_breaker, read_only=True)
        output, error = await attempt(ctx, part, input)
        verdict: Verdict = "worked" if error is None else "failed" if counts(error) else "neither"
        with suppress(AgentError):  # The call's own outcome matters more than its count.
            await ctx.step(leave_breaker, read_only=True)
        if error is not None:
            raise error
        return output

    return Composition(f"circuit breaker {name}", run, [part])


async def _change(client: Client, name: str, change: Callable[[Circuit, float], Circuit]) -> Circuit:
    bus, subjects = client.store.bus, client.store.subjects
    subject = subjects.breaker(client.tenant, name)

    async def write() -> Circuit:
        for _ in range(MAX_RACES):
            stored = await bus.last(subjects.LIMITS, subject)
            before = msgspec.json.decode(stored.data, type=Circuit) if stored else Circuit()
            with suppress(WrongSequenceError):
                if (after := change(before, bus.now())) != before:
                    await bus.append(subject, encode(after), expect=stored.sequence if stored else 0)
                return after
        raise BusyError(f"Other runs kept changing the circuit {name}.")

    return await persist(write, PATIENCE)
