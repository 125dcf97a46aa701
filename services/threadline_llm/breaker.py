"""A circuit breaker for each of a provider's models, since one can be overloaded while the others answer.

closed      requests go out. A run of failures opens it.
open        no request goes out, except that at intervals it is
half-open   and lets one through as a trial. Any answer closes it.

A burst of calls opens a circuit in a moment, even if the outage is over a moment later. So until a trial has failed
too, a call with no other model to turn to waits for the verdict. After that it fails at once.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from threadline_llm.errors import ProviderError
from threadline_llm.retries import Patience

MAX_CIRCUITS = 1000
"""Only failing models have one. Beyond this many, the oldest is forgotten."""


class OpenCircuitError(ProviderError):
    def __init__(self, model: str, failures: int, last: ProviderError) -> None:
        what = f"is being rested after {failures} failures of {model} in a row. The last time, it {last.what}"
        super().__init__(last.code, what, last.said, retryable=True)


@dataclass
class _Circuit:
    last: ProviderError
    failures: int = 0
    next_trial: float = 0.0
    verdict: asyncio.Event = field(default_factory=asyncio.Event)


class Breaker:
    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._circuits: dict[str, _Circuit] = {}

    async def admit(self, model: str, has_fallback: Callable[[], bool]) -> bool:
        """Whether the request that may now go out is a trial. Raises `OpenCircuitError`."""
        if model not in self._circuits:
            return False
        patience, now = self._patience, asyncio.get_running_loop().time
        deadline = now() + patience.queue
        while (circuit := self._circuits.get(model)) and circuit.failures >= patience.failures_to_open:
            if now() >= circuit.next_trial:
                # Time alone spaces the trials, so one that hangs or is cancelled leaves nothing to undo.
                circuit.next_trial = now() + patience.between_trials
                return True
            if circuit.verdict.is_set() or now() >= deadline or has_fallback():
                raise OpenCircuitError(model, circuit.failures, circuit.last)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(circuit.next_trial, deadline)):
                    await circuit.verdict.wait()
        return False

    def close(self, model: str) -> None:
        if circuit := self._circuits.pop(model, None):
            circuit.verdict.set()

    def record(self, model: str, error: ProviderError, was_trial: bool) -> None:
        if not (error.retryable and error.code in ("provider_unavailable", "provider_timeout")):
            self.close(model)  # A refusal shows that the model is there.
            return
        # A copy, since the error's traceback would keep the whole request alive.
        last = ProviderError(error.code, error.what, error.said, retryable=True)
        circuit = self._circuits.setdefault(model, _Circuit(last))
        circuit.last = last
        circuit.failures += 1
        if was_trial or circuit.failures == self._patience.failures_to_open:
            circuit.next_trial = asyncio.get_running_loop().time() + self._patience.between_trials
        if was_trial:
            circuit.verdict.set()
        if len(self._circuits) > MAX_CIRCUITS:
            self.close(next(iter(self._circuits)))
