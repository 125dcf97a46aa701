"""Putting a question to a person, and telling whether an answer fits it."""

from typing import Any

from msgspec import structs

from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.run_state import RunState
from threadline.core.steps import Ask, Decision, Reason

EXPIRED = "expired"

_YES, _NO = Decision(approve=True), Decision(approve=False)
_RETRY, _FAIL = Decision(resolve="retry"), Decision(resolve="fail")


def ask(
    draft: Draft,
    run: RunState,
    step: str,
    reason: Reason,
    text: str,
    *,
    of: str | None = None,
    tool: str | None = None,
    arguments: dict[str, Any] | None = None,
    schema: dict[str, Any] | None = None,
    timeout: float | None = None,
) -> None:
    """With no answer in `timeout` seconds, the step fails as `expired`."""
    id = draft.thread.address.key(run.id, step)[:16]
    expires = None if timeout is None else round(draft.now + timeout, 3)
    draft.add(ev.StepStarted(run.id, step, Ask(id, reason, text, of, tool, arguments, schema, expires)))
    if expires is not None:
        draft.add(ev.TimerSet(run.id, step, expires))


def misfit(ask: Ask, decision: Decision) -> str | None:
    """What the answer should have been, if it does not fit."""
    given = decision.substance
    is_text = given.text is not None and given == Decision(text=given.text)
    match ask.reason:
        case "approval" if ask.arguments is None:
            fits, form = given in (_YES, _NO), '"approve": true or false, since it has no arguments to change'
        case "approval":
            fits = given == _NO or structs.replace(given, arguments=None) == _YES
            form = '"approve": true or false, and with true, "arguments" if you change them'
        case "question":
            is_form = ask.schema is not None and given.result is not None and given == Decision(result=given.result)
            fits = is_text or is_form or given == _NO
            form = f'"text"{"" if ask.schema is None else " or a JSON `result`"}, or "approve": false to decline'
        case "client_tool":
            fits = is_text or given == _NO or (given.result is not None and given == Decision(result=given.result))
            form = '"text" or a JSON "result", or "approve": false if the call failed, with the error as "reason"'
        case "unknown_outcome":
            supplied = given.result is not None and given == Decision(resolve="result", result=given.result)
            fits = supplied or given in (_RETRY, _FAIL)
            form = '"resolve": "retry" or "fail", or "resolve": "result" with a "result"'
        case "parked" | "code_changed":
            fits, form = given in (_RETRY, _FAIL), '"resolve": "retry" or "fail"'
        case "paused":
            fits, form = given == _YES, '"approve": true, which resumes the run'
        case "budget":
            limits = [name for name in ("tokens", "cost") if (ask.arguments or {}).get(name) is not None]
            adds = any(getattr(given, name) is not None for name in limits)
            fits = given in (_YES, _NO) or (adds and given == Decision(tokens=given.tokens, cost=given.cost))
            amounts = " or ".join(f'"{name}"' for name in limits)
            form = f'{amounts} to add, or "approve": true for the same budget again, or false'
    return None if fits else f"{ask.id!r} is of kind {ask.reason}. Answer it with only {form}."
