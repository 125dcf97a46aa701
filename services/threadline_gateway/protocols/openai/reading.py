"""A Chat Completions request, as the arguments of a run."""

import base64
import mimetypes
import re
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from threadline.client.requests import Asking
from threadline.core.messages import Media, Message, Text
from threadline_gateway.context import Request
from threadline_gateway.incoming import json_body
from threadline_gateway.protocols.openai.refusals import Refusal

_DATA_URL = re.compile(r"data:([\w.+-]{1,100}/[\w.+-]{1,100})(?:;[\w.+=-]{1,100}){0,8};base64,", re.ASCII)
_FOR_THE_MODEL = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop")
_HINTS = ("store", "parallel_tool_calls", "service_tier", "prompt_cache_key", "prompt_cache_retention")
"""They change no answer, and are ignored."""
_IDLE_VALUES: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "tools": ([],),
    "functions": ([],),
    "tool_choice": ("auto",),
    "function_call": ("auto",),
}
"""What is not supported may still be sent with a value that asks for nothing."""
_OWN_TOOLS = "An agent runs its own tools, and takes no tools, calls or results from its caller."


class _Text(Struct, tag="text"):
    text: str


class _Declined(Struct, tag="refusal"):
    refusal: str


class _Address(Struct):
    url: str


class _Image(Struct, tag="image_url"):
    image_url: _Address


class _Content(Struct):
    file_data: str
    filename: str | None = None


class _File(Struct, tag="file"):
    file: _Content


class _Posted(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[_Text | _Declined | _Image | _File] | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None
    function_call: Any = None


class _Schema(Struct):
    schema: dict[str, Any]


class _Format(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _Body(Struct):
    model: str
    messages: Annotated[list[_Posted], Meta(min_length=1)]
    stream: bool = False
    stream_options: _StreamOptions | None = None
    response_format: _Format | None = None
    user: str | None = None
    safety_identifier: str | None = None
    metadata: dict[str, Any] | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1)] | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    presence_penalty: float = 0
    frequency_penalty: float = 0
    reasoning_effort: str | None = None


class Chat(NamedTuple):
    agent: str
    history: list[Message]
    input: str
    asking: Asking
    is_streamed: bool
    wants_usage: bool


async def read_chat(request: Request) -> Chat:
    body = _checked(await json_body(request, object))
    *history, last = (_message(posted, f"messages[{index}]") for index, posted in enumerate(body.messages))
    if body.messages[-1].role != "user" or not last.parts:
        raise Refusal("The last message must be the user's, and not be empty.", "invalid_value", param="messages")
    params = {name: value for name in _FOR_THE_MODEL if (value := getattr(body, name)) is not None}
    params |= {name: value for name in ("presence_penalty", "frequency_penalty") if (value := getattr(body, name))}
    if body.reasoning_effort:
        params["reasoning"] = body.reasoning_effort
    asking = Asking(
        attachments=[part for part in last.parts if isinstance(part, Media)],
        params=params,
        output=_output(body.response_format),
        user=body.user or body.safety_identifier or None,
        metadata=body.metadata,
    )
    wants_usage = bool(body.stream_options and body.stream_options.include_usage)
    return Chat(body.model, [each for each in history if each.parts], last.text, asking, body.stream, wants_usage)


def as_one_input(chat: Chat) -> Chat:
    """Front ends post again what a guardrail has blocked or rewritten. As part of the input, it is checked again."""
    earlier = [part for message in chat.history for part in message.parts if isinstance(part, Media)]
    asking: Asking = {**chat.asking, "attachments": [*earlier, *chat.asking["attachments"]]}
    said = "\n\n".join(f"{message.role}: {message.text}" for message in chat.history)
    input = f"The conversation so far:\n\n{said}\n\nThe user's next message:\n\n{chat.input}"
    return chat._replace(history=[], input=input, asking=asking)


def _checked(sent: object) -> _Body:
    if not isinstance(sent, dict):
        raise Refusal("The body must be a JSON object.", "invalid_value")
    given = {name: value for name, value in sent.items() if value is not None and name not in _HINTS}
    for name, value in given.items():
        if name not in _Body.__struct_fields__ and value not in _IDLE_VALUES.get(name, ()):
            why = _OWN_TOOLS if name.startswith(("tool", "function")) else "Leave it out."
            raise Refusal(f"`{name[:100]}` is not supported. {why}", "unsupported_parameter", param=name[:100])
    try:
        return msgspec.convert(given, _Body)
    except msgspec.ValidationError as error:
        place = re.search(r"(?:at `\$\.|required field `(?=\w+`$))([\w.\[\]]+)`$", str(error))
        raise Refusal(f"{str(error)[-300:]}.", "invalid_value", param=place[1] if place else None) from None


def _message(posted: _Posted, place: str) -> Message:
    """A system message has the standing of the user's, since the instruction belongs to whoever deployed the agent."""
    if posted.role in ("tool", "function") or posted.tool_calls or posted.function_call:
        raise Refusal(f"{_OWN_TOOLS} Remove this message.", "unsupported_value", param=place)
    parts = posted.content if isinstance(posted.content, list) else [_Text(posted.content or posted.refusal or "")]
    texts, media = list[str](), list[Media]()
    for part in parts:
        match part:
            case _Text(text=text) | _Declined(refusal=text):
                texts.append(text)
            case _Image(image_url=_Address(url=url)) if url.startswith(("http://", "https://")):
                media.append(Media(_image_type(url), url=url))
            case _Image():
                media.append(_inline(part.image_url.url, None, place))
            case _File():
                media.append(_inline(part.file.file_data, part.file.filename, place))
    text = "\n".join(filter(None, texts))
    return Message("assistant" if posted.role == "assistant" else "user", (*([Text(text)] if text else ()), *media))


def _image_type(url: str) -> str:
    """A guess will do, since the provider that fetches it finds out."""
    guess = mimetypes.types_map.get("." + url.partition("?")[0].rpartition(".")[2].lower(), "")
    return guess if guess.startswith("image/") else "image/jpeg"


def _inline(url: str, name: str | None, place: str) -> Media:
    try:
        if head := _DATA_URL.match(url):
            return Media(head[1], base64.b64decode(url[head.end() :], validate=True), name=name)
    except ValueError:
        pass
    form = "An image or a file must be given as `data:TYPE;base64,DATA`, or an image by an http or https address."
    raise Refusal(form, "invalid_value", param=place)


def _output(wanted: _Format | None) -> dict[str, Any] | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.json_schema is None:
        raise Refusal("The type json_schema needs `json_schema.schema`.", "invalid_value", param="response_format")
    return wanted.json_schema.schema
