"""A reply as it is written: from deltas that may be lost or begun again, text that only grows."""

from collections.abc import Iterator
from typing import Any

import msgspec

from threadline.calls import Delta
from threadline.core import events as ev
from threadline.core.messages import Message, Reasoning, ToolCall
from threadline.core.run_state import CANCELLED
from threadline.core.values import as_text, check_depth
from threadline.errors import InvalidError
from threadline_gateway.protocols.happenings import Retracted, Said, Thought


def withdraws(event: ev.Event, said: str = "") -> bool:
    """Whether this event of a run voids what its model has last `said`. Text that a cancel cuts short stands."""
    match event:
        case ev.StepFailed():
            return event.error.code != CANCELLED
        case ev.RunCompleted():
            return event.output is not None and as_text(event.output) not in ("", said)
    return isinstance(event, ev.MessageAdded) and event.reason == "repair"


def reasoning_in(message: Message) -> str:
    return "".join(part.text for part in message.parts if isinstance(part, Reasoning))


def arguments_of(call: ToolCall) -> dict[str, Any] | str:
    """The model's own text, if that is no JSON object."""
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any])
        check_depth("arguments", arguments)
    except (msgspec.DecodeError, InvalidError, RecursionError):
        return call.arguments
    return arguments


class _Strand:
    """A reply's text, or its reasoning."""

    def __init__(self) -> None:
        self.shown = ""
        self.heard = 0
        """How much of the present try has come with no gap. It agrees with `shown` that far."""

    def hear(self, delta: Delta) -> tuple[bool, str]:
        """Whether what was shown is contradicted, and what is to be shown now."""
        if delta.offset not in (0, self.heard):
            return False, ""
        start, self.heard = delta.offset, delta.offset + len(delta.text)
        known = self.shown[start : self.heard]
        if delta.text.startswith(known):
            self.shown += (new := delta.text[len(known) :])
            return False, new
        self.shown = self.shown[:start] + delta.text
        return True, self.shown


class Writing:
    """After a gap it holds back, until the model begins again or the reply is committed."""

    def __init__(self, reply: str, run: str, step: str, *, is_typed: bool) -> None:
        self.reply, self.run, self.step = reply, run, step
        self.is_typed = is_typed
        """Its text is withheld, since it may yet be repaired. The run's output is told instead."""
        self._attempt = 0
        self._text, self._reasoning = _Strand(), _Strand()

    def hear(self, delta: Delta) -> Iterator[Thought | Said | Retracted]:
        if (delta.run, delta.step) != (self.run, self.step) or delta.attempt < self._attempt:
            return
        if delta.kind == "reset" or delta.attempt > self._attempt:
            self._attempt, self._text.heard, self._reasoning.heard = delta.attempt, 0, 0
        if delta.kind == "reasoning":
            is_contradicted, new = self._reasoning.hear(delta)
            if new:
                yield Thought(self.reply, f"\n\n{new}" if is_contradicted else new)
        elif delta.kind == "text" and not self.is_typed:
            is_contradicted, new = self._text.hear(delta)
            if is_contradicted:
                yield Retracted(self.reply)
            if new:
                yield Said(self.reply, new)

    def finish(self, message: Message) -> Iterator[Thought | Said | Retracted]:
        reasoning = reasoning_in(message)
        if reasoning.startswith(self._reasoning.shown) and (rest := reasoning[len(self._reasoning.shown) :]):
            yield Thought(self.reply, rest)
        text = "" if self.is_typed else message.text
        if not text.startswith(self._text.shown):
            yield from self.take_back()
        if rest := text[len(self._text.shown) :]:
            yield Said(self.reply, rest)

    def take_back(self) -> Iterator[Retracted]:
        if self._text.shown:
            self._text = _Strand()
            yield Retracted(self.reply)
