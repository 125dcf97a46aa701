"""OpenAI Responses: the reply, streamed or whole. Deltas are only shown, and the finished items make the message."""

from typing import Any

import msgspec
from msgspec import Struct

from threadline.core.messages import Part, Reasoning, Text, ToolCall, Usage
from threadline.core.values import as_json, as_text
from threadline_llm import errors
from threadline_llm.errors import ProviderError
from threadline_llm.wire.params import without_nulls
from threadline_llm.wire.reading import JsonReader, Stop

_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class _Content(Struct, omit_defaults=True):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Item(Struct):
    type: str = ""
    id: str | None = None
    phase: str | None = None
    content: list[_Content] | None = None
    summary: list[_Content] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Cached(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Cached | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(_Response):
    """An event of a stream, or else the whole response."""

    type: str = ""
    delta: Any = None
    summary_index: int | None = None
    item: _Item | None = None
    response: _Response | None = None
    code: Any = None
    message: Any = None


class ResponsesReader(JsonReader[_Event]):
    title = "OpenAI Responses"
    decoder = msgspec.json.Decoder(_Event, strict=False)

    def __init__(self, author: str) -> None:
        super().__init__(author)
        self._items: list[_Item] = []
        self._shown: list[str] = []
        self._cut_by: str | None = None

    def _on_event(self, event: _Event) -> None:
        if event.type in _TEXT_DELTAS and isinstance(event.delta, str):
            self._shown.append(event.delta)
            self._show(("text", event.delta))
        elif event.type in _REASONING_DELTAS and isinstance(event.delta, str):
            self._show(("reasoning", event.delta))
        elif event.type == "response.reasoning_summary_part.added" and event.summary_index:
            self._show(("reasoning", "\n\n"))
        elif event.type == "response.output_item.done" and event.item:
            self._items.append(event.item)
        elif event.type in _ENDS:
            self._on_response(event.response or _Response(), event.type.removeprefix("response."))
        elif event.error or event.type == "error":
            raise errors.from_stream(event.error or {"code": event.code, "message": event.message})

    def _on_document(self, document: _Event) -> None:
        if document.output is not None or document.error:
            self._on_response(document, document.status or "completed")
            for part in self._parts():
                if isinstance(part, Text | Reasoning):
                    self._show(("text" if isinstance(part, Text) else "reasoning", part.text))

    def _on_response(self, response: _Response, status: str) -> None:
        if response.error:
            raise errors.from_stream(response.error)
        if status not in ("completed", "incomplete"):
            raise ProviderError("provider_unavailable", "broke off its reply", status, retryable=True)
        if "incomplete" in (status, response.status):
            self._cut_by = (response.incomplete_details or _Incomplete()).reason or "max_output_tokens"
        if response.output and len(response.output) > len(self._items):
            # The encrypted reasoning to return is the one in the item's own last event, which differs from this one.
            done = {item.id: item for item in self._items if item.id}
            self._items = [done.get(item.id or "", item) for item in response.output]
        if usage := response.usage:
            cached = usage.input_tokens_details or _Cached()
            read, written = cached.cached_tokens or 0, cached.cache_write_tokens or 0
            self._usage = Usage(usage.input_tokens or 0, usage.output_tokens or 0, None, read, written)
        self.is_whole = self.is_over = True

    def _parts(self) -> list[Part]:
        parts = [part for item in self._items if (part := _part(item))]
        if self._shown and not any(isinstance(part, Text) for part in parts):  # Its item was never finished.
            parts.append(Text("".join(self._shown)))
        return parts

    def _stop(self) -> Stop:
        if self._cut_by == "content_filter" or any(c.refusal for item in self._items for c in item.content or ()):
            return "refusal"
        return "length" if self._cut_by else "stop"


def _part(item: _Item) -> Part | None:
    written = "".join(content.text or content.refusal or "" for content in item.content or ())
    own = without_nulls({"id": item.id, "phase": item.phase})
    if item.type == "reasoning":
        own |= {"type": "reasoning", "summary": item.summary or []}
        own |= without_nulls({"content": item.content or None, "encrypted_content": item.encrypted_content})
        text = written or "\n\n".join(content.text or "" for content in item.summary or ())
        # With neither, the item is only a reference to what the provider was told not to store.
        return Reasoning(text, {"item": as_json(own)} if item.encrypted_content or written else None)
    native = {"item": own} if own else None
    if item.type == "function_call":
        return ToolCall(item.call_id or "", item.name or "", as_text(item.arguments or "{}"), native)
    return Text(written, native) if item.type == "message" and written else None
