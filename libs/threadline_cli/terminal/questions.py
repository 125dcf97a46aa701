"""What a run waits for: asked at the terminal, or else shown with the command that answers it."""

import shlex
import sys
import termios

from threadline.core.runs import Waiting
from threadline.core.steps import Decision
from threadline_cli.terminal.output import err, notice, one_line
from threadline_cli.terminal.timeline import call_text

# Each is a flag of `threadline answer`, and can be typed by its first letter.
_CHOICES = {
    "approval": {"approve": Decision(approve=True), "deny": Decision(approve=False)},
    "unknown_outcome": {"retry": Decision(resolve="retry"), "fail": Decision(resolve="fail")},
    "parked": {"retry": Decision(resolve="retry"), "fail": Decision(resolve="fail")},
}
_SAME_AS = {"y": "approve", "yes": "approve", "n": "deny", "no": "deny"}


def describe(item: Waiting) -> None:
    notice(item.text, "bold yellow")
    if item.tool is not None:
        # Whole, however long: nobody should approve arguments that they cannot see.
        notice(f"  {one_line(call_text(item.tool, item.arguments or {}), sys.maxsize - 1)}")


def show_how_to_answer(item: Waiting) -> None:
    flags = [f"--{choice}" for choice in _CHOICES.get(item.kind, ())]
    if item.kind == "unknown_outcome":
        flags.append("--result TEXT")
    notice(f"Answer with: {shlex.join(['threadline', 'answer', item.thread, item.id])} {' or '.join(flags)}")


def ask(item: Waiting) -> Decision | None:
    """None if the person leaves it for later. Nothing is the default, so a stray Enter decides nothing."""
    choices = _CHOICES.get(item.kind, {})
    words = [*choices, *(["supply the result"] if item.kind == "unknown_outcome" else []), "later"]
    describe(item)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question appeared is no answer to it.
    try:
        while True:
            typed = input(f"{', '.join(f'[{word[0]}]{word[1:]}' for word in words)}? ").strip().lower()
            match next((word for word in words if typed and word.startswith(_SAME_AS.get(typed, typed))), None):
                case "later":
                    return None
                case "supply the result":
                    return Decision(resolve="result", result=input("What should the model be told? "))
                case str(choice):
                    return choices[choice]
    except (EOFError, KeyboardInterrupt):
        err.print()
        return None
