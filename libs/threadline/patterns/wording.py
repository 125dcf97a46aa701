"""The text that patterns give their children.

A child's input is compared with the record when a run is replayed. So once released, whatever is here is frozen to
the byte: other wording would strand every run that is under way. tests/patterns/test_wording.py pins it.
"""

import html
import re
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from threadline.boundaries import ANYTHING
from threadline.core.values import as_text, encode

Answers = Iterable[tuple[str, Any]]
"""Agents' names, each with its output."""

_OWN_TAG = re.compile(r"<(?=/?(?:request|response|task|draft|feedback)\b)", re.IGNORECASE)
_ANY: TypeAdapter[Any] = TypeAdapter(Any)


def so_far(request: Any, answers: Answers) -> str:
    return f"{tagged('request', request)}\n\n{responses(answers)}".rstrip()


def responses(answers: Answers) -> str:
    return "\n\n".join(tagged("response", output, agent) for agent, output in answers)


def assignment(request: Any, answers: Answers, task: str) -> str:
    return f"{so_far(request, answers)}\n\nDo this part of the request, and only this:\n\n{tagged('task', task)}"


def review(request: Any, draft: Any) -> str:
    return (
        f"{tagged('request', request)}\n\n{tagged('draft', draft)}\n\n"
        "Judge how well the draft meets the request. Answer with nothing but JSON: "
        '{"feedback": "what to improve", "rating": "POOR, FAIR, GOOD or EXCELLENT"}'
    )


def revision(request: Any, draft: Any, feedback: str, instruction: str = "") -> str:
    advice = instruction or "Improve your draft as the feedback says. Answer with nothing but the new version."
    return f"{tagged('request', request)}\n\n{tagged('draft', draft)}\n\n{tagged('feedback', feedback)}\n\n{advice}"


def tagged(tag: str, value: Any, agent: str | None = None) -> str:
    """No text can end its own part, or pass for another's."""
    who = "" if agent is None else f' agent="{html.escape(agent)}"'
    return f"<{tag}{who}>\n{_OWN_TAG.sub('&lt;', text_of(value))}\n</{tag}>"


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    return as_text(ANYTHING.dump("value", _in_order(_ANY.dump_python(value, by_alias=True))))


def _in_order(value: Any) -> Any:
    """Each process would write a set in another order."""
    if isinstance(value, dict):
        return {key: _in_order(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted((ANYTHING.dump("value", _in_order(item)) for item in value), key=encode)
    return list(map(_in_order, value)) if isinstance(value, list | tuple) else value
