"""A conversation, in a form that belongs to no provider.

`native` holds what a provider needs back unchanged, such as a signature. Only the llm service looks inside it.
"""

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


class Usage(Record, frozen=True):
    """`input_tokens` includes cached tokens, and `output_tokens` includes reasoning."""

    input_tokens: int
    output_tokens: int

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


NO_USAGE = Usage(0, 0)
