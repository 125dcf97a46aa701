"""Reasoning that a model writes into its text, as `<think>...</think>` before the answer."""

from typing import Literal

from threadline_llm.wire import Piece

OPEN, CLOSE = "<think>", "</think>"


def split(text: str) -> tuple[str, str]:
    """The reasoning and the answer. Without its closing tag, the text is left as it is."""
    if text.lstrip().startswith(OPEN):
        reasoning, closed, answer = text.partition(CLOSE)
        if closed:
            return reasoning.lstrip().removeprefix(OPEN).strip(), answer.lstrip()
    return "", text


class Sorter:
    """Sorts text as it arrives. It holds back only what may turn out to be part of a tag."""

    def __init__(self) -> None:
        self._state: Literal["start", "thinking", "gap"] = "start"
        self._held = ""
        self.is_done = False
        """The answer has begun, so all that follows is text."""

    def feed(self, text: str) -> list[Piece]:
        """Sorts the next text, until `is_done`."""
        pieces: list[Piece] = []
        text, self._held = self._held + text, ""
        if self._state == "start":
            if text.lstrip().startswith(OPEN):
                self._state, text = "thinking", text.lstrip().removeprefix(OPEN)
            elif OPEN.startswith(text.lstrip()):
                self._held = text
                return pieces
        if self._state == "thinking":
            reasoning, closed, text = text.partition(CLOSE)
            if closed:
                self._state = "gap"
            elif (tag := reasoning.rfind("<")) >= 0 and CLOSE.startswith(reasoning[tag:]):
                reasoning, self._held = reasoning[:tag], reasoning[tag:]
            if reasoning:
                pieces.append(("reasoning", reasoning))
        if text := text.lstrip() if self._state == "gap" else text:
            self.is_done = True
            pieces.append(("text", text))
        return pieces
