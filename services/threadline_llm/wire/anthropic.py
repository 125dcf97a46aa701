"""Anthropic Messages: the request."""

import re
from collections.abc import Iterable, Sequence

import httpx
import msgspec

from threadline.calls import ModelRequest
from threadline.core.messages import Media, Message, Part, Prompt, Reasoning, Text, ToolCall, ToolResult
from threadline.core.values import encode
from threadline_llm.presets import Dialect
from threadline_llm.wire import claude, history, media, params, typed
from threadline_llm.wire.anthropic_reply import AnthropicReader
from threadline_llm.wire.params import Json

VERSION = "2023-06-01"
BINDING_BETA = "thinking-binding-controls-2026-08-01"

_THINKING = ("thinking", "redacted_thinking")


class AnthropicMessages:
    path = "/messages"

    def __init__(self, provider: str, dialect: Dialect) -> None:
        self._provider = provider
        self._dialect = dialect
        self._call_id = re.compile(dialect.call_id)

    def url(self, base: httpx.URL) -> httpx.URL:
        # Anthropic's SDKs take an address without the /v1, and OpenAI's with it. People paste both.
        root = base.path.rstrip("/").removesuffix(self.path).removesuffix("/v1")
        return base.copy_with(path=f"{root}/v1{self.path}")

    def key_headers(self, key: str) -> dict[str, str]:
        headers = {"anthropic-version": self._dialect.api_version or VERSION, "anthropic-beta": BINDING_BETA}
        return headers | {"x-api-key": key} if key else headers

    def reader(self, model: str) -> AnthropicReader:
        return AnthropicReader(f"{self._provider}.{model}")

    def reply_limit(self, prompt: Prompt, model: str) -> float | None:
        return float(claude.options_for(claude.identify(model), prompt, False, True)["max_tokens"])

    def encode(self, request: ModelRequest, model: str, cap: int | None = None) -> bytes:
        prompt, known = request.prompt, claude.identify(model)
        instruction, schema = typed.ask(prompt, self._dialect.schemas if known.version >= (4, 5) else "never")
        conversation = history.repaired(request.messages, self._provider, self._call_id)
        messages = self._messages(conversation, known)
        body = claude.options_for(known, prompt, self._dialect.stream, _may_begin_thinking(messages))
        if cap is not None:
            claude.hold_to(body, cap)
        if not claude.takes_earlier_thinking(known, body):
            for message in messages:
                message["content"] = [block for block in message["content"] if block["type"] not in _THINKING]
        body.update(model=model, messages=messages)
        if self._dialect.cache and "cache_control" not in prompt.params:
            body["cache_control"] = {"type": "ephemeral"}  # The provider moves this mark along as the thread grows.
        if instruction.strip():
            # A second mark lets every thread of the agent share the tools and the instruction.
            mark = {"cache_control": body["cache_control"]} if "cache_control" in body else {}
            body["system"] = [{"type": "text", "text": instruction, **mark}]
        if prompt.tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": {"type": "object"} | tool.parameters,
                }
                for tool in prompt.tools
            ]
        elif called := dict.fromkeys(call.name for message in conversation for call in message.calls):
            # A strict server refuses calls in the history of a request that declares no tools.
            body["tools"] = [{"name": name, "input_schema": {"type": "object"}} for name in called]
            body["tool_choice"] = {"type": "none"}
        if schema:
            params.merge(body, "output_config", {"format": {"type": "json_schema", "schema": schema}})
        return encode(body)

    def _messages(self, conversation: Sequence[Message], model: claude.Model) -> list[Json]:
        messages: list[Json] = []
        for message in conversation:
            if message.role == "assistant":
                messages.append({"role": "assistant", "content": self._assistant(message, model)})
            elif messages and messages[-1]["role"] == "user":  # Results are the user's too, and come before any text.
                messages[-1]["content"] += self._content(message.parts)
            else:
                messages.append({"role": "user", "content": self._content(message.parts)})
        return messages

    def _assistant(self, message: Message, model: claude.Model) -> list[Json]:
        is_own = history.is_by(message, self._provider)
        blocks: list[Json] = []
        for part in message.parts:
            if isinstance(part, ToolCall):
                arguments = msgspec.Raw(part.arguments.encode())
                blocks.append({"type": "tool_use", "id": part.id, "name": part.name, "input": arguments})
            elif isinstance(part, Text | Media):
                blocks += _text(part.text if isinstance(part, Text) else media.in_words(part))
            elif isinstance(part, Reasoning) and is_own and (block := (part.native or {}).get("block")):
                if "data" in block:
                    blocks.append(block)
                elif (
                    block.get("signature") or not model.is_claude
                ):  # Claude refuses thinking that was cut off unsigned.
                    blocks.append(block | {"thinking": part.text})
        return blocks

    def _content(self, parts: Iterable[Part]) -> list[Json]:
        blocks: list[Json] = []
        for part in parts:
            if isinstance(part, Text):
                blocks += _text(part.text)
            elif isinstance(part, Media):
                blocks.append(self._media(part))
            elif isinstance(part, ToolResult):
                blocks.append(self._result(part))
        return blocks

    def _result(self, result: ToolResult) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": result.call}
        content = self._content(result.parts)
        if all(each["type"] == "text" for each in content):
            block["content"] = "\n".join(each["text"] for each in content) or "(no output)"
        else:
            block["content"] = content
        return block | {"is_error": True} if result.is_error else block

    def _media(self, file: Media) -> Json:
        kind = media.kind_of(file)
        if self._dialect.takes_media and kind in (*media.IMAGES, media.PDF):
            type = "document" if kind == media.PDF else "image"
            if data := media.base64_of(file):
                return {"type": type, "source": {"type": "base64", "media_type": kind, "data": data}}
            if url := media.web_url(file):
                return {"type": type, "source": {"type": "url", "url": url}}
        return {"type": "text", "text": media.in_words(file)}


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _may_begin_thinking(messages: Sequence[Json]) -> bool:
    """Thinking on a budget cannot be turned on between the calls of a turn that began without it."""
    opening = None
    for message in reversed(messages):
        first = message["content"][0]["type"]
        if message["role"] == "assistant":
            opening = first
        elif first != "tool_result":
            break
    return opening is None or opening in _THINKING
