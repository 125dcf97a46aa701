"""What every format's reader does: tells a stream from a document, and finds the JSON in either."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Literal, TypeVar

import msgspec

from threadline.core.messages import Message, Part, ToolCall, Usage
from threadline.core.steps import ModelReply
from threadline_llm import errors
from threadline_llm.errors import ProviderError
from threadline_llm.wire import Piece
from threadline_llm.wire.history import is_json_object
from threadline_llm.wire.sse import EventStream

Event = TypeVar("Event")
Stop = Literal["stop", "length", "refusal"]


class JsonReader(ABC, Generic[Event]):
    title: ClassVar[str]
    decoder: ClassVar[msgspec.json.Decoder[Any]]

    def __init__(self, author: str) -> None:
        self.events = 0
        self.is_whole = False
        self.is_over = False
        self._author = author
        self._stream: EventStream | None = None
        self._document: bytearray | None = None
        self._pieces: list[Piece] = []
        self._usage = Usage(0, 0)  # With no cost: a reply whose usage never comes is not free.

    def feed(self, data: bytes) -> list[Piece]:
        if self._stream is None and self._document is None:
            self._begin(data.lstrip()[:1])
        if self._stream is not None:
            for name, event in self._stream.feed(data) if data else self._stream.end():
                if data or _is_intact(event):
                    self._on_sent(name, event)
        elif self._document is not None:
            self._document += data
            if not data:
                self._on_document(self._decode(bytes(self._document)))
                self._on_end()
        pieces, self._pieces = self._pieces, []
        return pieces

    def reply(self) -> ModelReply:
        if not self.is_whole:
            raise ProviderError("provider_unavailable", "ended its reply before the model finished", retryable=True)
        parts, stop = self._parts(), self._stop()
        if stop == "refusal":  # What the model began before it refused must not run.
            parts = [part for part in parts if not isinstance(part, ToolCall)]
        message = Message("assistant", tuple(parts), self._author)
        # The calls decide, since some vendors say `stop` after them.
        return ModelReply(message, "tool_calls" if stop == "stop" and message.calls else stop, self._usage)

    @abstractmethod
    def _on_event(self, event: Event) -> None: ...

    @abstractmethod
    def _on_document(self, document: Event) -> None: ...

    @abstractmethod
    def _parts(self) -> list[Part]: ...

    @abstractmethod
    def _stop(self) -> Stop: ...

    def _on_end(self) -> None:
        if not self.is_whole:
            raise ProviderError("invalid_reply", "sent a reply with no message in it", retryable=True)
        self.is_over = True

    def _show(self, piece: Piece) -> None:
        if not piece[1]:
            return
        if self._pieces and self._pieces[-1][0] == piece[0]:
            piece = (piece[0], self._pieces.pop()[1] + piece[1])
        self._pieces.append(piece)

    def _begin(self, first: bytes) -> None:
        """The first byte tells a stream from a document more reliably than the content type does."""
        if first == b"<":
            raise ProviderError("provider_rejected", "answered with a web page", retryable=False)
        if first == b"{":
            self._document = bytearray()
        elif first:
            self._stream = EventStream()

    def _on_sent(self, name: bytes, data: bytes) -> None:
        if name == b"error":
            raise errors.from_stream(errors.unwrap(data))
        if data.startswith(b"[DONE]"):
            self._on_end()
        elif data and name != b"ping" and not self.is_over:
            self.events += 1
            self._on_event(self._decode(data))

    def _decode(self, data: bytes) -> Any:
        try:
            return self.decoder.decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            pass
        try:
            # A token can end inside a character. That costs the character, and should not cost the reply.
            text = json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False)
            return self.decoder.decode(re.sub("[\ud800-\udfff]", "\ufffd", text))
        except (ValueError, msgspec.DecodeError, RecursionError):
            said = data.decode(errors="replace")
            raise ProviderError("invalid_reply", f"sent what is not {self.title}", said, retryable=True) from None


def _is_intact(event: bytes) -> bool:
    return event.startswith(b"[DONE]") or is_json_object(event.decode(errors="replace"))
