"""Drives a wire format with no server."""

import json

from threadline.calls import ModelRequest
from threadline.core.messages import Message, Prompt, Reasoning, Text, ToolResult, ToolSchema
from threadline_llm.presets import make_format

HI = Message("user", (Text("Hi"),))
TOOL = ToolSchema("f", "Does it.", {"type": "object", "properties": {}})


def encoded(*messages, provider="generic", model="m", config=None, **prompt):
    request = ModelRequest(Prompt(f"{provider}.{model}", **prompt), list(messages))
    return json.loads(make_format(provider, config).encode(request, model))


def stream(*events):
    return "".join(e if isinstance(e, str) else f"data: {json.dumps(e)}\n\n" for e in events).encode()


def read(body, size=1, provider="generic"):
    """The reply, and what readers were shown of it."""
    reader, shown = make_format(provider, None).reader("m"), {"text": "", "reasoning": ""}
    for data in [*(body[at : at + size] for at in range(0, len(body), size)), b""]:
        for kind, text in reader.feed(data):
            shown[kind] += text
    return reader.reply(), shown


def reasoning_of(message):
    return "".join(part.text for part in message.parts if isinstance(part, Reasoning))


def answered(message, *parts):
    return Message("tool", tuple(ToolResult(call.id, call.name, parts or (Text("ok"),)) for call in message.calls))
