"""A conversation, in a form that belongs to no provider.

`native` holds what a provider needs back unchanged, such as a signature. Only the llm service looks inside it.
"""

from collections.abc import Sequence
from typing import Any, Literal

from threadline.core.values import Record


class Text(Record, frozen=True, tag="text"):
    text: str
    native: dict[str, Any] | None = None


class Reasoning(Record, frozen=True, tag="reasoning"):
    text: str
    native: dict[str, Any] | None = None


class Media(Record, frozen=True, tag="media"):
    """An image or a document, given as `data` or by `url`."""

    media_type: str
    data: bytes | None = None
    url: str | None = None
    name: str | None = None


class ToolCall(Record, frozen=True, tag="tool_call"):
    """`arguments` is the text that the model wrote, which need not be valid JSON."""

    id: str
    name: str
    arguments: str
    native: dict[str, Any] | None = None


class ToolResult(Record, frozen=True, tag="tool_result"):
    call: str
    name: str
    parts: tuple[Text | Media, ...]
    is_error: bool = False


Part = Text | Reasoning | Media | ToolCall | ToolResult


class Message(Record, frozen=True):
    """A `tool` message follows every message with calls, and holds one result for each, in call order."""

    role: Literal["user", "assistant", "tool"]
    parts: tuple[Part, ...]
    model: str | None = None
    """Who wrote an assistant message, as `provider.model`."""

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class ToolSchema(Record, frozen=True):
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


class Prompt(Record, frozen=True):
    """Everything in a model request but the conversation."""

    model: str
    instruction: str = ""
    tools: tuple[ToolSchema, ...] = ()
    params: dict[str, Any] = {}
    fallbacks: tuple[str, ...] = ()
    """Models to try in turn if `model` fails."""
    output_schema: dict[str, Any] | None = None
    """The JSON Schema of the final answer."""


class Usage(Record, frozen=True):
    """`input_tokens` includes both kinds of cached token, and `output_tokens` includes reasoning."""

    input_tokens: int
    output_tokens: int
    cost: float | None = None
    """In US dollars. None if a price is unknown."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else round(self.cost + other.cost, 12),
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


NO_USAGE = Usage(0, 0, 0.0)

_PARTS_OF = {"user": (Text, Media), "assistant": (Text, Reasoning, Media, ToolCall), "tool": (ToolResult,)}


def flaw_in(messages: Sequence[Message]) -> str | None:
    """Why these messages could not be a thread's conversation, if they could not."""
    awaited: list[str] = []
    for number, message in enumerate(messages, 1):
        if not all(isinstance(part, _PARTS_OF[message.role]) for part in message.parts):
            return f"Message {number} holds a part that the role {message.role} cannot have."
        answered = [part.call for part in message.parts if isinstance(part, ToolResult)]
        if answered != awaited or (message.role == "tool" and not answered):
            return (
                f"Message {number} must hold a result for each call in the message before it, in order, and no other."
            )
        awaited = [call.id for call in message.calls]
    return "The last message has calls with no results." if awaited else None
