"""The effects that a step can have, and the results that end one."""

from typing import Any, Literal

from threadline.core.messages import Media, Message, Text, Usage
from threadline.core.values import Record

UNKNOWN_OUTCOME = "unknown_outcome"
"""The failure code with which an executor says that the effect may or may not have happened."""

NOT_DONE = "not_done"
"""The failure code with which a `Reconcile` step says that the effect did not happen."""

CANNOT_TELL = "cannot_tell"
"""The failure code with which a `Reconcile` step leaves the question open."""


class Kind(Record, frozen=True, tag_field="kind"):
    pass


class ToolSpec(Record, frozen=True):
    """A tool as its toolbox describes it."""

    name: str
    description: str
    parameters: dict[str, Any]
    idempotent: bool = False
    approval: bool = False
    on_unknown: Literal["ask", "report"] = "ask"
    reconciles: bool = False


class CallModel(Kind, frozen=True, tag="model"):
    """The request is the thread's prompt and its messages from index `since` on. Only its digest is stored."""

    digest: str
    since: int = 0


class CallTool(Kind, frozen=True, tag="tool"):
    """Carries the tool's own rules for a lost attempt, so that those in force at the start decide."""

    toolbox: str
    tool: str
    arguments: dict[str, Any]
    idempotent: bool = False
    on_unknown: Literal["ask", "report"] = "ask"
    reconciles: bool = False


class Reconcile(Kind, frozen=True, tag="reconcile"):
    """Ask a tool's `reconcile` function whether this attempt at the step `of` took effect."""

    toolbox: str
    tool: str
    arguments: dict[str, Any]
    of: str
    attempt: int = 1


class ListTools(Kind, frozen=True, tag="list_tools"):
    """`known` is the digest of the list that the thread already has."""

    toolbox: str
    known: str | None = None


class Fetch(Kind, frozen=True, tag="fetch"):
    """Read from an MCP server: the list of its prompts or resources, or the prompt or resource URI `name`."""

    toolbox: str
    what: Literal["prompts", "prompt", "resources", "resource"]
    name: str = ""
    arguments: dict[str, str] = {}


class Ask(Kind, frozen=True, tag="ask"):
    """Wait for a person. `id` is what they answer to, and `of` is the step that it concerns."""

    id: str
    reason: Literal["approval", "question", "unknown_outcome", "parked"]
    text: str
    of: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None


Effect = CallModel | CallTool | Reconcile | ListTools | Fetch | Ask


class ModelReply(Kind, frozen=True, tag="model"):
    message: Message
    finish: Literal["stop", "tool_calls", "length", "refusal"]
    usage: Usage


class ToolOutput(Kind, frozen=True, tag="tool"):
    parts: tuple[Text | Media, ...]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))


class ToolList(Kind, frozen=True, tag="list_tools"):
    """`tools` is left out when the list is the known one."""

    tools: tuple[ToolSpec, ...] | None = None


class Fetched(Kind, frozen=True, tag="fetch"):
    """A prompt is `messages`. Anything else is `value`: a list of objects, with MCP's own field names."""

    value: Any = None
    messages: tuple[Message, ...] = ()


class Decision(Kind, frozen=True, tag="ask"):
    """A person's answer: `approve` for an approval, `text` for a question, and otherwise `resolve`."""

    approve: bool | None = None
    text: str | None = None
    resolve: Literal["retry", "fail", "result"] | None = None
    result: Any = None


Result = ModelReply | ToolOutput | ToolList | Fetched | Decision

RESULT_OF: dict[type[Effect], type[Result]] = {
    CallModel: ModelReply,
    CallTool: ToolOutput,
    Reconcile: ToolOutput,
    ListTools: ToolList,
    Fetch: Fetched,
    Ask: Decision,
}


def needs_ticket(effect: object) -> bool:
    """Whether doing this twice could do harm."""
    return isinstance(effect, CallTool) and not effect.idempotent
