"""The effects that a step can have, and the results that end one."""

from typing import Any, Literal

from msgspec import structs

from threadline.core.messages import Media, Message, Prompt, Text, Usage
from threadline.core.spending import Allowance, Budget
from threadline.core.values import Failure, Record, as_text

UNKNOWN_OUTCOME = "unknown_outcome"
"""The failure code with which an executor says that the effect may or may not have happened."""

NOT_DONE = "not_done"
"""The failure code with which a `Reconcile` step says that the effect did not happen."""

CANNOT_TELL = "cannot_tell"
"""The failure code with which a `Reconcile` step leaves the question open."""

OVER_BUDGET = "budget_exhausted"
"""The failure code with which the llm service says that a call does not fit its allowance, and was not made."""

OUTDATED = "outdated"
"""The failure code of a model call that is given up, so that it is made afresh."""

Patch = tuple[dict[str, Any], ...]
"""A JSON Patch (RFC 6902) of the thread's state."""

Hook = Literal[
    "run_start", "turn_start", "before_model", "after_model", "before_tool", "after_tool", "turn_end", "run_end"
]
Reason = Literal["approval", "question", "client_tool", "unknown_outcome", "parked", "paused", "budget", "code_changed"]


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
    approval_timeout: float | None = None
    keyed: bool = False
    """It is idempotent, but perhaps only under one idempotency key. A new call, with a new key, may act again."""
    read_only: bool = False


class CallModel(Kind, frozen=True, tag="model"):
    """The request is the thread's prompt and its messages from index `since` on. Only its digest is stored."""

    digest: str
    since: int = 0
    clip: int | None = None
    """Each tool result in the request is cut to this many characters."""
    allowance: Allowance | None = None


class Summarise(Kind, frozen=True, tag="summary"):
    """Ask a model for the gist of what it sees from message `since` up to message `until`, each text cut to `clip`."""

    digest: str
    prompt: Prompt
    since: int
    until: int
    clip: int
    allowance: Allowance | None = None


class CallTool(Kind, frozen=True, tag="tool"):
    """Carries the tool's own rules for a lost attempt, so that those in force at the start decide."""

    toolbox: str
    tool: str
    arguments: dict[str, Any]
    idempotent: bool = False
    on_unknown: Literal["ask", "report"] = "ask"
    reconciles: bool = False
    keyed: bool = False
    read_only: bool = False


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
    """Read from an MCP server: the list of its prompts or resources, or the prompt or resource URI `name`.

    `recall` reads from a memory toolbox what bears on the text `name`.
    """

    toolbox: str
    what: Literal["prompts", "prompt", "resources", "resource", "recall"]
    name: str = ""
    arguments: dict[str, str] = {}


class Origin(Record, frozen=True):
    """A run on another thread of the same tenant."""

    agent: str
    thread: str
    run: str


class Ask(Kind, frozen=True, tag="ask"):
    """Wait for a person. `id` is what they answer to, and `of` is the step that it concerns."""

    id: str
    reason: Reason
    text: str
    of: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    schema: dict[str, Any] | None = None
    """The JSON Schema of a question's answer, if that is a form."""
    expires: float | None = None
    origin: Origin | None = None
    """The descendant that asks, if this run only relays it. `of` is then the step of the child that it came through."""


class Ending(Record, frozen=True):
    status: Literal["completed", "failed", "cancelled"]
    output: Any = None
    stop_reason: str = "stop"
    error: Failure | None = None


class Consult(Kind, frozen=True, tag="hook"):
    """Run the agent's hooks for `phase`, in the worker that owns the thread. `of` is the step that they judge."""

    phase: Hook
    of: str | None = None
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    ending: Ending | None = None


class CallAgent(Kind, frozen=True, tag="agent"):
    """A child run. It has `thread` to itself, and that is also its id."""

    agent: str
    thread: str
    input: Any
    budget: Budget | None = None
    timeout: float | None = None
    tool: str | None = None
    """The name by which a model called it. Its result is then text."""


class HandOff(Kind, frozen=True, tag="handoff"):
    """Once the turn's other calls have ended, `agent` answers."""

    agent: str
    context: Any = None


class Generate(Kind, frozen=True, tag="generate"):
    """A workflow's model call, which is no part of the conversation."""

    prompt: Prompt
    messages: tuple[Message, ...]
    allowance: Allowance | None = None


class Compute(Kind, frozen=True, tag="function"):
    """Run a workflow's function, in the worker that owns the thread. `digest` is that of its arguments."""

    name: str
    digest: str
    keyed: bool = False
    """It is given an idempotency key, so it may be safe to repeat only as this same step."""


class Sleep(Kind, frozen=True, tag="sleep"):
    until: float


class AwaitSignal(Kind, frozen=True, tag="signal"):
    name: str


class Keep(Kind, frozen=True, tag="value"):
    """Keep a value that would differ if a workflow were run again, such as the time."""

    name: str


Sent = CallModel | Summarise | Generate | CallTool | Reconcile | ListTools | Fetch
"""Effects that an executor has."""

Local = Consult | Compute
"""Effects that the thread's owner has itself."""

Effect = Sent | Local | Ask | CallAgent | HandOff | Sleep | AwaitSignal | Keep


class ModelReply(Kind, frozen=True, tag="model"):
    message: Message
    finish: Literal["stop", "tool_calls", "length", "refusal", "budget"]
    """`budget` is `length` at a limit that the allowance set."""
    usage: Usage
    window: int | None = None
    """The model's context window in tokens, if that is known and the call took much of it."""


class ToolOutput(Kind, frozen=True, tag="tool"):
    parts: tuple[Text | Media, ...]
    patch: Patch = ()

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))


class Question(Kind, frozen=True, tag="question"):
    """A tool's report that it cannot go on without a person. Its next attempt is given this, with the answer."""

    text: str
    schema: dict[str, Any] | None = None
    resume: Any = None
    """Whatever its executor needs to carry on."""


class ToolList(Kind, frozen=True, tag="list_tools"):
    """`tools` is left out when the list is the known one."""

    tools: tuple[ToolSpec, ...] | None = None


class Fetched(Kind, frozen=True, tag="fetch"):
    """A prompt is `messages`. Anything else is `value`: a list of objects, with MCP's own field names."""

    value: Any = None
    messages: tuple[Message, ...] = ()


class Decision(Kind, frozen=True, tag="ask"):
    """A person's answer. `asking` says which fields fit which kind of question."""

    approve: bool | None = None
    text: str | None = None
    resolve: Literal["retry", "fail", "result"] | None = None
    result: Any = None
    arguments: dict[str, Any] | None = None
    """In place of those that were put up for approval."""
    tokens: int | None = None
    cost: float | None = None
    by: str | None = None
    reason: str | None = None

    @property
    def substance(self) -> "Decision":
        """What was decided, whoever did so and why."""
        return structs.replace(self, by=None, reason=None)

    @property
    def as_outcome(self) -> tuple[str, bool]:
        """What a model is told where this stands for a call's result, and whether that is an error."""
        if self.approve is False:
            return self.reason or "The client did not run this call.", True
        return as_text(self.result) if self.text is None else self.text, False


class Exchange(Record, frozen=True):
    question: Question
    decision: Decision


class Ruling(Kind, frozen=True, tag="hook"):
    """What the hooks of one phase decided. A field that is None leaves its subject as it was."""

    by: tuple[str, ...] = ()
    """The hooks that decided or changed something."""
    verdict: Literal["pass", "stop", "block", "retry", "deny", "ask", "supply"] = "pass"
    reason: str = ""
    timeout: float | None = None
    """For `ask`."""
    input: Any = None
    prompt: Prompt | Literal["last"] | None = None
    """`last` stands for the thread's last prompt, so that the log grows only with what is new."""
    arguments: dict[str, Any] | None = None
    text: str | None = None
    """A reply's text, a tool's result, or the message of a run's error."""
    is_error: bool = False
    """Whether a tool's result in `text` is an error."""
    output: Any = None
    reminders: tuple[str, ...] = ()
    metrics: dict[str, float] = {}
    patch: Patch = ()


class Value(Kind, frozen=True, tag="value"):
    value: Any = None


Result = ModelReply | ToolOutput | Question | ToolList | Fetched | Decision | Ruling | Value

RESULT_OF: dict[type[Effect], type[Result]] = {
    CallModel: ModelReply,
    Summarise: ModelReply,
    Generate: ModelReply,
    Compute: Value,
    Consult: Ruling,
    CallTool: ToolOutput,
    Reconcile: ToolOutput,
    ListTools: ToolList,
    Fetch: Fetched,
}


def needs_ticket(effect: object) -> bool:
    """Whether doing this twice could do harm."""
    return isinstance(effect, CallTool) and not effect.idempotent
