"""What a client checks of an answer beyond the thread's own rules, which have no clock and no schema validator."""

from typing import Any, Literal, TypedDict

from threadline.core.commands import Answer, parse, serialise
from threadline.core.steps import Ask
from threadline.errors import ConflictError
from threadline.forms import filled


class Signing(TypedDict, total=False):
    """Who decided, and why. Both are recorded."""

    by: str | None
    reason: str | None


class Deciding(Signing, total=False):
    approve: bool | None
    arguments: dict[str, Any] | None
    """With `approve=True`: in place of those that were put up for approval."""
    text: str | None
    result: Any
    """A filled-in form or, with `resolve="result"`, a tool's result."""
    resolve: Literal["retry", "fail", "result"] | None
    tokens: int | None
    cost: float | None


def make_answer(waiting: str, decision: Deciding) -> Answer:
    """As the thread will read it, so that it compares equal to its own record."""
    if unknown := decision.keys() - Deciding.__optional_keys__:
        raise TypeError(f"Unexpected argument {min(unknown)!r}.")
    answer = parse(serialise(Answer(waiting, **decision)))
    assert isinstance(answer, Answer)
    return answer


def check_answer(ask: Ask, answer: Answer, now: float) -> None:
    if ask.expires is not None and now >= ask.expires:
        raise ConflictError(f"{ask.id!r} has expired, and takes no answer.")
    if ask.schema is not None and answer.approve is None:
        filled(ask.schema, answer.decision)
