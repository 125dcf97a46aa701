"""OpenAI Chat Completions: the reply, streamed or whole, as any vendor writes it."""

from typing import Any

import msgspec
from msgspec import Struct

from threadline.core.messages import Part, Reasoning, Text, ToolCall, Usage
from threadline.core.values import as_text
from threadline_llm import errors
from threadline_llm.errors import ProviderError
from threadline_llm.wire import think
from threadline_llm.wire.history import is_json_object
from threadline_llm.wire.reading import JsonReader, Stop

_CUT_OFF = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallPiece(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None


class _Block(Struct, gc=False):
    text: str | None = None
    thinking: "list[_Block] | str | None" = None


class _Delta(Struct, gc=False):
    content: str | list[_Block] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallPiece] | None = None
    extra_content: dict[str, Any] | None = None


class _Choice(Struct, gc=False):
    index: int | None = None
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Cached(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Cached | None = None
    prompt_cache_hit_tokens: int | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Call(Struct):
    id: str = ""
    name: str = ""
    arguments: list[str] = []
    native: dict[str, Any] | None = None


class ChatReader(JsonReader[_Chunk]):
    title = "Chat Completions"
    decoder = msgspec.json.Decoder(_Chunk, strict=False)

    def __init__(self, author: str) -> None:
        super().__init__(author)
        self._sorter = think.Sorter()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field: str | None = None
        self._fields: dict[str, Any] = {}
        self._calls: list[_Call] = []
        self._call_at: dict[int, _Call] = {}
        self._has_choice = False
        self._refused = False
        self._finish = ""

    def _parts(self) -> list[Part]:
        thought, text = think.split("".join(self._text))
        parts: list[Part] = []
        reasoning, native = "".join(self._reasoning) or thought, self._native()
        if reasoning or native:
            parts.append(Reasoning(reasoning, native or None))
        if text:
            parts.append(Text(text))
        parts += [ToolCall(call.id, call.name, "".join(call.arguments), call.native) for call in self._calls]
        return parts

    def _on_end(self) -> None:
        self.is_whole = self._has_choice  # Some vendors give no reason for finishing.
        super()._on_end()

    def _on_document(self, document: _Chunk) -> None:
        self._on_event(document)

    def _on_event(self, chunk: _Chunk) -> None:
        if chunk.error:
            raise errors.from_stream(chunk.error)
        for choice in chunk.choices or ():
            if choice.error:
                raise errors.from_stream(choice.error)
            if choice.index:
                continue
            self._has_choice = True
            if delta := choice.delta or choice.message:
                self._on_delta(delta)
            if choice.finish_reason:
                self._finish, self.is_whole = choice.finish_reason.lower(), True
                if self._finish in _BROKEN_OFF:
                    raise ProviderError("provider_unavailable", "broke off its reply", self._finish, retryable=True)
        if usage := chunk.usage:
            prompt, cached = usage.prompt_tokens or 0, usage.prompt_tokens_details or _Cached()
            output = usage.completion_tokens or max(0, (usage.total_tokens or 0) - prompt)
            read = cached.cached_tokens or usage.prompt_cache_hit_tokens or 0
            self._usage = Usage(prompt, output, None, read, cached.cache_write_tokens or 0)

    def _on_delta(self, delta: _Delta) -> None:
        if reasoning := delta.reasoning_content or delta.reasoning:
            self._reasoning_field = "reasoning_content" if delta.reasoning_content else "reasoning"
            self._on_reasoning(reasoning)
        if isinstance(delta.content, str):
            self._on_text(delta.content)
        elif delta.content:
            for block in delta.content:
                thinking = block.thinking or ""
                self._on_reasoning(thinking if isinstance(thinking, str) else "".join(b.text or "" for b in thinking))
                self._on_text(block.text or "")
        if delta.refusal:
            self._refused = True
            self._on_text(delta.refusal)
        for detail in delta.reasoning_details or ():
            _merge_detail(self._fields.setdefault("reasoning_details", []), detail)
        if delta.extra_content:
            self._fields["extra_content"] = delta.extra_content
        for piece in delta.tool_calls or ():
            self._on_call(piece)

    def _on_text(self, text: str) -> None:
        if text:
            self._text.append(text)
            if self._sorter.is_done:
                self._show(("text", text))
            else:
                for piece in self._sorter.feed(text):
                    self._show(piece)

    def _on_reasoning(self, text: str) -> None:
        if text:
            self._reasoning.append(text)
            self._show(("reasoning", text))

    def _on_call(self, piece: _CallPiece) -> None:
        function = piece.function or _Function()
        name, arguments = function.name or "", "" if function.arguments is None else as_text(function.arguments)
        call = self._continued_by(piece)
        if call is None and self._calls and piece.extra_content and not (name or piece.id):
            call = self._calls[-1]  # A signature alone, with an index that its call did not have.
        if call is None or _begins_another(call, piece, name, arguments):
            self._calls.append(call := _Call())
            if piece.index is not None:
                self._call_at[piece.index] = call
        call.id = call.id or piece.id or ""
        if name != call.name:  # Some vendors repeat the name in every piece.
            call.name += name
        if arguments:
            call.arguments.append(arguments)
        if piece.extra_content:
            call.native = {"extra_content": piece.extra_content}

    def _continued_by(self, piece: _CallPiece) -> _Call | None:
        if piece.index is not None:
            return self._call_at.get(piece.index)
        last = self._calls[-1] if self._calls else None
        return next((call for call in reversed(self._calls) if call.id == piece.id), last) if piece.id else last

    def _native(self) -> dict[str, Any]:
        """The message's `fields` return as they came, and the reasoning returns in its `text_field`."""
        native: dict[str, Any] = {"fields": self._fields} if self._fields else {}
        if self._reasoning_field and "reasoning_details" not in self._fields:
            native["text_field"] = self._reasoning_field
        return native

    def _stop(self) -> Stop:
        if self._finish in _CUT_OFF:
            return "length"
        if self._refused or self._finish.startswith(("content_filter", "refusal")):
            return "refusal"
        return "stop"


def _begins_another(call: _Call, piece: _CallPiece, name: str, arguments: str) -> bool:
    """Some vendors give no index, or the same one to every call, and some no id either."""
    if not (name and call.name):
        return False
    if piece.id and call.id and piece.id != call.id:
        return True
    if name != call.name and (piece.index is None or call.arguments):
        return True
    return arguments.startswith("{") and is_json_object("".join(call.arguments))


def _merge_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """OpenRouter streams a block of reasoning in pieces, and wants it back whole. An encrypted one comes whole."""
    last = details[-1] if details else None
    if last is None or "data" in piece or any(last.get(key) != piece.get(key) for key in ("type", "index")):
        details.append(piece)
        return
    for key, value in piece.items():
        if key in ("text", "summary") and isinstance(value, str) and isinstance(last.get(key), str):
            last[key] += value
        elif value:
            last[key] = value
