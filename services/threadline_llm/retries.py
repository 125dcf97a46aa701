"""How long to wait for a provider, and when to try again."""

import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

from threadline_llm.errors import ProviderError


@dataclass(frozen=True)
class Patience:
    """Every bound on one model call, in seconds."""

    attempts: int = 4
    first_pause: float = 0.5
    longest_pause: float = 60.0
    """A provider that asks for a longer one fails the call instead."""
    connect: float = 10.0
    stall: float = 300.0
    """Without an event. A reasoning model, or a local one that reads a long prompt, is silent for minutes."""
    attempt: float = 3600.0
    after_finish: float = 5.0
    """For the usage that follows a finished reply."""
    after_end: float = 0.25
    """For the response to close after its last event, so that its connection can be used again."""
    before_fallback: float = 2.0
    """The longest pause that is worth making while another model could answer."""
    queue: float = 600.0
    """For a turn under the provider's limits, or for the verdict on a circuit that has just opened."""
    lease: float = 10.0
    """How long a silent replica keeps its places under a limit."""
    minute: float = 60.0
    """The window of `requests_per_minute`."""
    failures_to_open: int = 8
    """Failed attempts in a row that open a model's circuit. One unlucky call cannot do it alone."""
    between_trials: float = 5.0

    def pause(self, error: ProviderError, attempts_made: int, has_fallback: bool = False) -> float | None:
        """How long to wait before the next attempt, or None if there is to be none."""
        if not error.retryable or attempts_made >= self.attempts:
            return None
        if has_fallback and error.code == "provider_timeout":
            return None
        if (pause := error.retry_after) is None:
            # The jitter keeps calls that failed together from returning together.
            pause = min(self.first_pause * 2.0 ** (attempts_made - 1), self.longest_pause) * random.uniform(0.75, 1)
        return pause if pause <= (self.before_fallback if has_fallback else self.longest_pause) else None


def heed(error: ProviderError, headers: Mapping[str, str], now: float) -> ProviderError:
    """Add what the headers of a failed response say about retrying."""
    error.retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), error.retryable)
    if (seconds := _retry_after(headers, now)) is not None and seconds >= 0:
        error.retry_after = seconds
    return error


def _retry_after(headers: Mapping[str, str], now: float) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) * unit
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return mktime_tz(date) - now
    return None
