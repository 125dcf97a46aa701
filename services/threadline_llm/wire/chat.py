"""OpenAI Chat Completions: the request."""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

import httpx

from threadline.calls import ModelRequest
from threadline.core.messages import Media, Message, Part, Prompt, Reasoning, Text, ToolCall, ToolResult
from threadline.core.values import encode
from threadline_llm.presets import Dialect
from threadline_llm.wire import history
from threadline_llm.wire.chat_reply import ChatReader

Json = dict[str, Any]

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}

# What Gemini takes in place of a signature, on a call that it did not write.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatCompletions:
    path = "/chat/completions"

    def __init__(self, provider: str, dialect: Dialect) -> None:
        self._provider = provider
        self._dialect = dialect
        self._call_id = re.compile(dialect.call_id)

    def url(self, base: httpx.URL) -> httpx.URL:
        url = base.copy_with(path=base.path.rstrip("/").removesuffix(self.path) + self.path)
        return url.copy_set_param("api-version", version) if (version := self._dialect.api_version) else url

    def key_headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def reader(self, model: str) -> ChatReader:
        return ChatReader(f"{self._provider}.{model}")

    def encode(self, request: ModelRequest, model: str) -> bytes:
        prompt = request.prompt
        body = self._options(prompt)
        body["model"] = model
        body["messages"] = self._messages(request)
        if prompt.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        return encode(body)

    def _options(self, prompt: Prompt) -> Json:
        options: Json = {"stream": True, **prompt.params}
        if options["stream"] and self._dialect.asks_for_usage:
            options.setdefault("stream_options", {"include_usage": True})
        if name := self._dialect.token_limit:
            limits = options.pop("max_completion_tokens", None), options.pop("max_tokens", None)
            options[name] = limits[0] or limits[1]
        if not prompt.tools:
            options.update(tool_choice=None, parallel_tool_calls=None)
        return {name: value for name, value in options.items() if value is not None}

    def _messages(self, request: ModelRequest) -> list[Json]:
        instruction = request.prompt.instruction
        messages: list[Json] = [{"role": "system", "content": instruction}] if instruction.strip() else []
        # A tool message holds only text, so the media in its result go into a user message after it.
        attached: list[Part] = []
        for message in history.repaired(request.messages, self._provider, self._call_id):
            if message.role == "tool":
                messages += [self._result(part, attached) for part in message.parts if isinstance(part, ToolResult)]
            elif message.role == "user":
                self._add_user(messages, [*attached, *message.parts])
                attached.clear()
            else:
                self._add_user(messages, attached)
                attached.clear()
                messages.append(self._assistant(message))
        self._add_user(messages, attached)
        return messages

    def _add_user(self, messages: list[Json], parts: Sequence[Part]) -> None:
        if not parts:
            return
        if not self._dialect.user_may_follow_tool and messages and messages[-1]["role"] == "tool":
            messages.append({"role": "assistant", "content": "I have the results."})
        content: list[str | Json] = []
        for part in parts:
            if isinstance(part, Text | Media):
                item = part.text if isinstance(part, Text) else self._media(part)
                if isinstance(item, str) and content and isinstance(content[-1], str):
                    content[-1] += item
                else:
                    content.append(item)
        if len(content) == 1 and isinstance(content[0], str):
            messages.append({"role": "user", "content": content[0]})
        else:
            kept = [item for item in content if not isinstance(item, str) or item.strip()]
            blocks = [{"type": "text", "text": item} if isinstance(item, str) else item for item in kept]
            messages.append({"role": "user", "content": blocks})

    def _result(self, result: ToolResult, attached: list[Part]) -> Json:
        lines = []
        for part in result.parts:
            item = part.text if isinstance(part, Text) else self._media(part)
            if isinstance(item, str):
                lines.append(item)
            elif isinstance(part, Media):
                lines.append(f"[The {part.media_type} follows in the next user message.]")
                attached += [Text(f"From the result of {result.name}:"), part]
        text = "\n".join(lines)
        if result.is_error and not text.startswith("Error"):  # The format has no other way to mark a failure.
            text = f"Error: {text}"
        return {"role": "tool", "tool_call_id": result.call, "content": text}

    def _assistant(self, message: Message) -> Json:
        is_own = history.is_by(message, self._provider)
        encoded: Json = {"role": "assistant"}
        text, calls = "", []
        for part in message.parts:
            if isinstance(part, Text):
                text += part.text
            elif isinstance(part, ToolCall):
                function = {"name": part.name, "arguments": part.arguments}
                calls.append({"id": part.id, "type": "function", "function": function})
                if is_own and part.native:
                    calls[-1].update(part.native)
            elif isinstance(part, Media):
                text += _omitted(part)
            elif isinstance(part, Reasoning) and is_own and part.native:
                encoded.update(part.native.get("fields", {}))
                if field := part.native.get("text_field"):
                    encoded[field] = part.text
        encoded["content"] = text if text.strip() else None
        if calls:
            encoded["tool_calls"] = calls
            if self._dialect.needs_reasoning:
                encoded.setdefault("reasoning_content", "")
            if self._dialect.needs_signature and not is_own:
                calls[0]["extra_content"] = _UNSIGNED
        return encoded

    def _media(self, media: Media) -> str | Json:
        """A content block, or text for what is text already or has no block."""
        kind = media.media_type.partition(";")[0].lower()
        if media.data is not None and (kind.startswith("text/") or kind == "application/json"):
            return f"[{media.name or kind}]\n{media.data.decode(errors='replace')}\n"
        if self._dialect.takes_media and media.data:
            data = b64encode(media.data).decode()
            if kind in _IMAGES:
                return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
            if kind in _AUDIO:
                return {"type": "input_audio", "input_audio": {"data": data, "format": _AUDIO[kind]}}
            if kind == "application/pdf":
                file = {"filename": media.name or "document.pdf", "file_data": f"data:{kind};base64,{data}"}
                return {"type": "file", "file": file}
        elif self._dialect.takes_media and kind in _IMAGES and (media.url or "").startswith(("http", "data:")):
            return {"type": "image_url", "image_url": {"url": media.url}}
        return _omitted(media)


def _omitted(media: Media) -> str:
    return f"[{media.name or media.url or 'A file'} ({media.media_type}) cannot be shown to this model.]"
