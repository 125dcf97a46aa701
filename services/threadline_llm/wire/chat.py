"""OpenAI Chat Completions: the request."""

from collections.abc import Sequence

from threadline.calls import ModelRequest
from threadline.core.messages import Media, Message, Part, Prompt, Reasoning, Text, ToolCall, ToolResult
from threadline.core.values import encode
from threadline_llm.wire import history, media, params, typed
from threadline_llm.wire.chat_reply import ChatReader
from threadline_llm.wire.openai import OpenAIFormat, as_failure
from threadline_llm.wire.params import Json

_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}

# What Gemini takes in place of a signature, on a call that it did not write.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatCompletions(OpenAIFormat):
    path = "/chat/completions"

    def reader(self, model: str) -> ChatReader:
        return ChatReader(f"{self._provider}.{model}")

    def encode(self, request: ModelRequest, model: str, cap: int | None = None) -> bytes:
        prompt = params.capped(request.prompt, model, cap)
        instruction, schema = typed.ask(prompt, self._schemas(model))
        body = self._options(prompt, model)
        body["model"] = model
        body["messages"] = self._messages(request, instruction)
        if prompt.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if schema:
            form = {"name": "answer", "schema": schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": form}
        return encode(body)

    def _options(self, prompt: Prompt, model: str) -> Json:
        dialect = self._dialect
        options = params.options_of(prompt, dialect.stream)
        if options["stream"] and dialect.asks_for_usage:
            options.setdefault("stream_options", {"include_usage": True})
        if dialect.token_limit:
            options[dialect.token_limit] = params.take_limit(options)
        elif "max_output_tokens" in options:
            options["max_tokens"] = params.take_limit(options)
        if dialect.cache and dialect.marks_cache and model.startswith("anthropic/"):
            options.setdefault("cache_control", {"type": "ephemeral"})
        self._set_reasoning(options, model, has_tools=bool(prompt.tools))
        return params.without_nulls(options)

    def _set_reasoning(self, options: Json, model: str, *, has_tools: bool) -> None:
        level, style = params.take_reasoning(options), self._dialect.reasoning
        effort = "none" if level == "off" else level
        if style == "gpt":
            effort = options.pop("reasoning_effort", effort)
            if effort is None and has_tools and (params.gpt_version(model) or (0, 0)) >= (5, 5):
                effort = "none"  # These reason by default, and refuse to do so beside tools in this format.
            options["reasoning_effort"] = params.fit_to_gpt(options, model, effort)
        elif level and style == "nested":
            options["reasoning"] = {"effort": effort}
        elif level and style == "switch":
            options.setdefault("thinking", {"type": "disabled" if level == "off" else "enabled"})
            options.setdefault("reasoning_effort", None if level == "off" else level)
        elif level:
            options.setdefault("reasoning_effort", effort)

    def _messages(self, request: ModelRequest, instruction: str) -> list[Json]:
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
        return {"role": "tool", "tool_call_id": result.call, "content": as_failure(text) if result.is_error else text}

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
                if is_own and part.native and "extra_content" in part.native:
                    calls[-1]["extra_content"] = part.native["extra_content"]
            elif isinstance(part, Media):
                text += media.in_words(part)
            elif isinstance(part, Reasoning) and is_own and part.native:
                encoded.update(part.native.get("fields", {}))
                if field := part.native.get("text_field"):
                    encoded[field] = part.text
        encoded["content"] = text if text.strip() else None
        if calls:
            encoded["tool_calls"] = calls
            if self._dialect.needs_reasoning:
                encoded.setdefault("reasoning_content", "")
            if self._dialect.needs_signature and not any("extra_content" in each for each in (encoded, *calls)):
                calls[0]["extra_content"] = _UNSIGNED
        return encoded

    def _media(self, file: Media) -> str | Json:
        """A content block, or text for what is text already or has no block."""
        kind = media.kind_of(file) if self._dialect.takes_media else None
        if kind in media.IMAGES and (url := media.data_url(file) or media.web_url(file)):
            return {"type": "image_url", "image_url": {"url": url}}
        if kind in _AUDIO and (data := media.base64_of(file)):
            return {"type": "input_audio", "input_audio": {"data": data, "format": _AUDIO[kind]}}
        if kind == media.PDF and self._dialect.takes_pdf and (url := media.data_url(file)):
            return {"type": "file", "file": {"filename": file.name or "document.pdf", "file_data": url}}
        return media.in_words(file)
