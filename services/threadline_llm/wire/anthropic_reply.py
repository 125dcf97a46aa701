"""Anthropic Messages: the reply, streamed or whole."""

from typing import Any

import msgspec
from msgspec import Struct

from threadline.core.messages import Part, Reasoning, Text, ToolCall, Usage
from threadline.core.values import as_text
from threadline_llm import errors
from threadline_llm.errors import ProviderError
from threadline_llm.wire.params import without_nulls
from threadline_llm.wire.reading import JsonReader, Stop

_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}


class _Block(Struct, gc=False):
    """A block of content, or a delta to one or to the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class _Event(_Message):
    """An event of a stream, or else the whole message."""

    type: str = ""
    index: int = 0
    message: _Message | str | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    error: Any = None


class _Draft(Struct):
    block: _Block
    written: list[str] = []
    signature: str = ""


class AnthropicReader(JsonReader[_Event]):
    title = "Anthropic Messages"
    decoder = msgspec.json.Decoder(_Event, strict=False)

    def __init__(self, author: str) -> None:
        super().__init__(author)
        self._drafts: list[_Draft] = []
        self._draft_at: dict[int, _Draft] = {}
        self._counts: dict[str, int] = {}
        self._reason = ""

    def _on_event(self, event: _Event) -> None:
        if event.type == "content_block_delta" and event.delta:
            if event.index not in self._draft_at:
                raise ProviderError("invalid_reply", "continued a block that it had not begun", retryable=True)
            self._write(self._draft_at[event.index], event.delta)
        elif event.type == "content_block_start" and event.content_block:
            self._open(event.index, event.content_block)
        elif event.type == "message_start" and isinstance(event.message, _Message):
            self._on_message(event.message)
        elif event.type == "message_delta":
            self._on_message(_Message(None, event.delta.stop_reason if event.delta else None, event.usage))
        elif event.type == "message_stop":
            self.is_whole = self.is_over = True
        elif event.error:
            raise errors.from_stream(event.error)

    def _on_document(self, document: _Event) -> None:
        if document.error:
            raise errors.from_stream(document.error)
        self._on_message(document)
        self.is_whole = document.content is not None

    def _on_message(self, message: _Message) -> None:
        for index, block in enumerate(message.content or ()):
            self._open(index, block)
        if message.usage:
            # Later counts replace earlier ones, and `input_tokens` leaves out the cached ones.
            self._counts |= without_nulls(msgspec.structs.asdict(message.usage))
            fresh, output, read, written = (self._counts.get(name, 0) for name in _Usage.__struct_fields__)
            self._usage = Usage(fresh + read + written, output, None, read, written)
        if message.stop_reason == "schema_enforcement_failed":
            raise ProviderError("invalid_reply", "could not hold the model to the schema", retryable=True)
        if message.stop_reason:
            self._reason, self.is_whole = message.stop_reason, True

    def _open(self, index: int, block: _Block) -> None:
        draft = self._draft_at[index] = _Draft(block)
        self._drafts.append(draft)
        self._write(draft, block)

    def _write(self, draft: _Draft, delta: _Block) -> None:
        if written := delta.text or delta.thinking or delta.partial_json:
            draft.written.append(written)
            if not delta.partial_json:
                self._show(("text" if delta.text else "reasoning", written))
        if delta.signature:
            draft.signature += delta.signature

    def _parts(self) -> list[Part]:
        parts: list[Part] = []
        for draft in self._drafts:
            block, written = draft.block, "".join(draft.written)
            if block.type == "text" and written:
                parts.append(Text(written))
            elif block.type == "thinking":
                parts.append(Reasoning(written, {"block": {"type": block.type, "signature": draft.signature}}))
            elif block.type == "redacted_thinking":
                parts.append(Reasoning("", {"block": {"type": block.type, "data": block.data}}))
            elif block.type == "tool_use":  # A call with no arguments streams no text at all.
                parts.append(ToolCall(block.id or "", block.name or "", written or as_text(block.input or {})))
        return parts

    def _stop(self) -> Stop:
        return _STOPS.get(self._reason, "stop")
