"""What a run waits for: asked at the terminal, or else shown with the command that answers it."""

import shlex
import sys
import termios
from collections.abc import Callable
from datetime import datetime

from threadline.client.answers import Deciding
from threadline.core.runs import Waiting
from threadline_cli.terminal import forms
from threadline_cli.terminal.output import as_json, err, notice, one_line
from threadline_cli.terminal.timeline import call_text

_FLAGS = {
    "approval": "--approve or --deny or --arguments JSON",
    "consent": "--approve or --deny",
    "question": "--text TEXT or --deny",
    "client_tool": "--text RESULT or --deny",
    "form": "--form JSON or --deny",
    "budget": "--tokens N or --cost USD or --approve or --deny",
    "unknown_outcome": "--retry or --fail or --result TEXT",
    "parked": "--retry or --fail",
    "code_changed": "--retry or --fail",
    "paused": "--approve",
}

Choice = Deciding | Callable[[Waiting], Deciding]
"""A decision, or a function that asks for the rest of one. That raises `ValueError` for what it cannot use."""


def _edit(item: Waiting) -> Deciding:
    changes = forms.json_object(input("The arguments to change, as JSON: "))
    arguments = (item.arguments or {}) | changes
    notice(f"  {_whole_call(str(item.tool), arguments)}")
    if input("Approve that? [y]es, [n]o? ").strip().lower() not in ("y", "yes"):
        raise ValueError("Nothing was decided.")
    return {"approve": True, "arguments": arguments}


def _amount(unit: str, kind: type[int | float]) -> int | float:
    try:
        return kind(input(f"How many {unit} more? ").strip().removeprefix("$"))
    except ValueError:
        raise ValueError(f"That is not a number of {unit}.") from None


# Each can be typed by its first letter.
_RETRY_OR_FAIL: dict[str, Choice] = {"retry": {"resolve": "retry"}, "fail": {"resolve": "fail"}}
_CHOICES: dict[str, dict[str, Choice]] = {
    "approval": {"approve": {"approve": True}, "edit": _edit, "deny": {"approve": False}},
    "consent": {"approve": {"approve": True}, "deny": {"approve": False}},
    "form": {"fill in": lambda item: {"result": forms.fill_in(item.schema or {})}, "decline": {"approve": False}},
    "budget": {
        "approve the same again": {"approve": True},
        "tokens": lambda item: {"tokens": int(_amount("tokens", int))},
        "cost": lambda item: {"cost": _amount("dollars", float)},
        "deny": {"approve": False},
    },
    "paused": {"resume": {"approve": True}},
    "unknown_outcome": {
        **_RETRY_OR_FAIL,
        "supply the result": lambda item: {"resolve": "result", "result": input("What should the model be told? ")},
    },
    "parked": _RETRY_OR_FAIL,
    "code_changed": _RETRY_OR_FAIL,
}
_SAME_AS = {"y": "approve", "yes": "approve", "n": "de", "no": "de"}


def kind_of(item: Waiting) -> str:
    return "form" if item.kind == "question" and item.schema is not None else item.kind


def _way_to_answer(item: Waiting) -> str:
    """A consent is an approval with no call, and so with nothing to edit."""
    return "consent" if item.kind == "approval" and item.arguments is None else kind_of(item)


def describe(item: Waiting) -> None:
    notice(item.text, "bold yellow")
    if item.tool is not None:
        notice(f"  {_whole_call(item.tool, item.arguments or {})}")
    elif item.kind == "budget":
        again = (f"{amount} {name}" if name == "tokens" else f"${amount}" for name, amount in _amounts(item))
        notice(f"  The same again is {' and '.join(again)}.")
    for label in forms.labels(item.schema or {}).values():
        notice(f"  - {label}")
    if item.expires is not None:
        notice(f"  It expires at {datetime.fromtimestamp(item.expires):%Y-%m-%d %H:%M:%S}.", "dim")


def _amounts(item: Waiting) -> list[tuple[str, str]]:
    return [(name, as_json(amount)) for name, amount in (item.arguments or {}).items() if amount is not None]


def _whole_call(tool: str, arguments: dict[str, object]) -> str:
    """However long: nobody should approve arguments that they cannot see."""
    return one_line(call_text(tool, arguments), sys.maxsize - 1)


def how_to_answer(item: Waiting) -> str:
    is_own_pause = item.kind == "paused" and item.origin is None
    verb, id, flags = ("resume", item.run, "") if is_own_pause else ("answer", item.id, _FLAGS[_way_to_answer(item)])
    names = shlex.join([item.thread, id])
    if item.thread.startswith("-") or id.startswith("-"):  # A user's name must not be read as an option.
        return " ".join(filter(None, ["threadline", verb, flags, "--", names]))
    return f"threadline {verb} {names} {flags}".rstrip()


def ask(item: Waiting) -> Deciding | None:
    """None if the person leaves it for later. Nothing is the default, so a stray Enter decides nothing."""
    describe(item)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question appeared is no answer to it.
    try:
        return _reply() if kind_of(item) in ("question", "client_tool") else _choose(item)
    except (EOFError, KeyboardInterrupt):
        err.print()
        return None


def _reply() -> Deciding | None:
    while not (typed := input("Your answer (or /decline, /later): ").strip()):
        pass
    return None if typed == "/later" else {"approve": False} if typed == "/decline" else {"text": typed}


def _choose(item: Waiting) -> Deciding | None:
    """What follows a colon is the reason."""
    unlimited = [name for name, amount in (item.arguments or {}).items() if item.kind == "budget" and amount is None]
    choices = {word: each for word, each in _CHOICES.get(_way_to_answer(item), {}).items() if word not in unlimited}
    words = [*choices, "later"]
    while True:
        typed, _, reason = input(f"{', '.join(f'[{word[0]}]{word[1:]}' for word in words)}? ").partition(":")
        typed = typed.strip().lower()
        word = next((word for word in words if typed and word.startswith(_SAME_AS.get(typed, typed))), None)
        if word == "later":
            return None
        if word is not None:
            try:
                decision = choice(item) if callable(choice := choices[word]) else choice
                return {**decision, "reason": reason.strip() or None}
            except ValueError as error:
                notice(str(error), "red")
