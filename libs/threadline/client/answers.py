"""What a client checks of an answer beyond the thread's own rules, which have no clock and no schema validator."""

from itertools import islice
from typing import Any, Literal, TypedDict

from threadline.core.commands import Answer, parse, serialise
from threadline.core.steps import Ask
from threadline.errors import ConflictError, InvalidError
from threadline.outputs import schema_validator

MAX_FLAWS = 5
MAX_FLAW_CHARACTERS = 200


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
    if ask.schema is not None and answer.result is not None and (flaws := flaws_in_form(ask.schema, answer.result)):
        raise InvalidError(f"The result does not fit the form: {flaws}.")


def flaws_in_form(schema: dict[str, Any], result: object) -> str:
    """Empty if there are none."""
    try:
        errors = list(islice(schema_validator(schema).iter_errors(result), MAX_FLAWS))  # type: ignore[arg-type]
    except Exception:  # The schema is another's. If it is broken, whoever asked must judge the result.
        return ""
    flaws = (f"{'.'.join(map(str, each.absolute_path))}: {each.message}".removeprefix(": ") for each in errors)
    return "; ".join(flaw[:MAX_FLAW_CHARACTERS] for flaw in flaws)
