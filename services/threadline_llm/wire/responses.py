"""OpenAI Responses: the request. The thread is the only state, so the provider is asked to store nothing."""

from collections.abc import Iterable

from threadline.calls import ModelRequest
from threadline.core.messages import Media, Message, Part, Prompt, Reasoning, Text, ToolCall, ToolResult
from threadline.core.values import encode
from threadline_llm.wire import history, media, params, typed
from threadline_llm.wire.openai import OpenAIFormat, as_failure
from threadline_llm.wire.params import Json
from threadline_llm.wire.responses_reply import ResponsesReader


class Responses(OpenAIFormat):
    path = "/responses"

    def reader(self, model: str) -> ResponsesReader:
        return ResponsesReader(f"{self._provider}.{model}")

    def encode(self, request: ModelRequest, model: str, cap: int | None = None) -> bytes:
        prompt = params.capped(request.prompt, model, cap)
        instruction, schema = typed.ask(prompt, self._schemas(model))
        body = self._options(prompt, model)
        body["model"] = model
        if instruction.strip():
            body["instructions"] = instruction
        conversation = history.repaired(request.messages, self._provider, self._call_id)
        body["input"] = [item for message in conversation for item in self._items(message)]
        if prompt.tools:
            # Strict is the default here, and would make every optional argument required.
            body["tools"] = [
                {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters}
                | {"strict": False}
                for t in prompt.tools
            ]
        if schema:
            form = {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}
            params.merge(body, "text", {"format": form})
        return encode(body)

    def _options(self, prompt: Prompt, model: str) -> Json:
        options: Json = {"store": False} | params.options_of(prompt, self._dialect.stream)
        options["max_output_tokens"] = params.take_limit(options)
        level = params.take_reasoning(options) or options.get("reasoning_effort")
        options.pop("reasoning_effort", None)
        if effort := params.fit_to_gpt(options, model, "none" if level == "off" else level):
            params.merge(options, "reasoning", {"effort": effort})
        if (params.gpt_version(model) or (5, 0)) >= (5, 0):  # Earlier models refuse to be asked for it.
            options.setdefault("include", ["reasoning.encrypted_content"])
        return params.without_nulls(options)

    def _items(self, message: Message) -> list[Json]:
        if message.role == "user":
            return [{"role": "user", "content": self._content(message.parts, "")}]
        if message.role == "tool":
            return [self._result(part) for part in message.parts if isinstance(part, ToolResult)]
        return _assistant(message, history.is_by(message, self._provider))

    def _result(self, result: ToolResult) -> Json:
        output = self._content(result.parts, "\n")
        if result.is_error:
            output = as_failure(output) if isinstance(output, str) else [_text("Error:"), *output]
        return {"type": "function_call_output", "call_id": result.call, "output": output}

    def _content(self, parts: Iterable[Part], separator: str) -> str | list[Json]:
        """Plain text where that is all there is, which every server takes."""
        blocks = [
            _text(p.text) if isinstance(p, Text) else self._media(p) for p in parts if isinstance(p, Text | Media)
        ]
        if all("text" in block for block in blocks):
            return separator.join(block["text"] for block in blocks)
        return [block for block in blocks if "text" not in block or block["text"].strip()]

    def _media(self, file: Media) -> Json:
        kind = media.kind_of(file) if self._dialect.takes_media else None
        if kind in media.IMAGES and (url := media.data_url(file) or media.web_url(file)):
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        if kind == media.PDF and (url := media.data_url(file)):
            return {"type": "input_file", "filename": file.name or "document.pdf", "file_data": url}
        if kind == media.PDF and (url := media.web_url(file)):
            return {"type": "input_file", "file_url": url}
        return _text(media.in_words(file))


def _text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _assistant(message: Message, is_own: bool) -> list[Json]:
    """Reasoning is refused without the item that followed it, and that item's id is refused without the reasoning."""
    items: list[Json] = []
    waiting: list[Json] = []
    has_reasoning = False
    for part in message.parts:
        native = part.native if is_own and isinstance(part, Text | Reasoning | ToolCall) else None
        own: Json = (native or {}).get("item", {})
        if isinstance(part, Reasoning):
            waiting += [own] if own else []
            continue
        if waiting and own and not (isinstance(part, Text) and not part.text.strip()):
            items += waiting
            has_reasoning = True
        waiting = []
        if item := _item(part, own.get("id") if has_reasoning else None):
            items.append(item | {"phase": own["phase"]} if "phase" in own else item)
    return items


def _item(part: Part, id: str | None) -> Json | None:
    if isinstance(part, ToolCall):
        call = {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": part.arguments}
        return call | {"id": id} if id else call
    text = part.text if isinstance(part, Text) else media.in_words(part) if isinstance(part, Media) else ""
    if not text.strip():
        return None
    if not id:
        return {"role": "assistant", "content": text}
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "id": id, "status": "completed", "content": content}
