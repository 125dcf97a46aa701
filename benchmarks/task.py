"""What every system is asked to do, and how its answer is checked. The peers import this, so it needs no packages.

The model calls a tool `calls` times, each with a key cut from the last result, then answers with a digest of all the
results. So a step that is dropped, doubled, altered or taken from another run changes the answer.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

INSTRUCTION = "Look up each key in turn, then give the answer."
KEY_LENGTH = 16


class WrongResultError(Exception):
    """A system did not do the work, so its figures mean nothing."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongResultError(otherwise)


def look_up(key: str, size: int) -> str:
    return hashlib.shake_128(key.encode()).hexdigest(size // 2)


def answer_from(results: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(results).encode()).hexdigest()[:KEY_LENGTH]


@dataclass(frozen=True)
class Task:
    key: str = field(default_factory=lambda: secrets.token_hex(KEY_LENGTH // 2))
    calls: int = 4
    size: int = 64
    """Of each tool result, in bytes."""
    delay: float = 0
    """How long the model takes over each reply, or over each token if there are any."""
    tokens: int = 0
    """If set, the model only streams this many readings of the clock."""

    @property
    def prompt(self) -> str:
        return json.dumps(vars(self))

    def check(self, answer: object) -> None:
        key, results = self.key, []
        for _ in range(self.calls):
            results.append(look_up(key, self.size))
            key = results[-1][:KEY_LENGTH]
        expected = answer_from(results)
        require(answer == expected, f"The answer to {self.prompt} is {expected!r}, and the run gave {answer!r}.")
