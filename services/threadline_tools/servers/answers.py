"""What passes from one attempt at a call to the next, through the thread's log."""

from collections.abc import Iterable
from typing import Any

import msgspec

from threadline.core.steps import Decision, Exchange, Question
from threadline.core.values import Record


class Bookmark(Record, frozen=True):
    """A question's `resume`. It has `kept` for a call that stays open, and the rest for one that is sent again."""

    attempt: int
    kept: str | None = None
    state: str | None = None
    responses: dict[str, Any] = {}
    """To the requests of this round, so far."""
    unanswered: dict[str, Question] = {}
    """By the server's keys. The first is the one that was asked."""

    def on(self, question: Question) -> Question:
        return Question(question.text, question.schema, msgspec.to_builtins(self))


class Answers:
    """What a person has told a call that must start again. Each is given once, and only to the same question."""

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        self._left = list(exchanges)

    def take(self, question: Question) -> Decision | None:
        for index, each in enumerate(self._left):
            if (each.question.text, each.question.schema) == (question.text, question.schema):
                return self._left.pop(index).decision
        return None
