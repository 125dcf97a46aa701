"""What threadline.yaml may hold. Its JSON Schema is generated from these classes, docstrings included."""

import re
import shlex
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from threadline.config.section import Section
from threadline.config.team_keys import TeamKeys
from threadline.config.values import JsonObject, JsonValue, Names, Params, PluginEntry, Text, WebAddress
from threadline.core.options import Policy
from threadline.memory.options import MAX_RECALL, ScopeKind
from threadline.store.schedules import Missed, Overlap

PASSTHROUGH = "passthrough"
"""The built-in model, which repeats the last user message."""

LOCAL_EMBEDDINGS = "fastembed."
"""What the name of an embedding model begins with if the memory service runs it itself."""


class Price(Section):
    """What a model costs, in dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    """By default, as `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """By default, as `input`."""


class ProviderConfig(Section):
    """How to reach a model provider. Only the llm service resolves its variables."""

    base_url: WebAddress | None = None
    """Where its API is, such as http://127.0.0.1:8080/v1."""
    api_key: SecretStr | None = None
    """Best given as "${NAME}", with NAME in the environment or in .env."""
    default_model: str | None = None
    """The model to use when a model string is only this provider's name."""
    default_headers: dict[str, Text] = Field(default={}, repr=False)
    """Sent with every request."""
    format: Literal["chat", "responses", "anthropic"] | None = None
    """Its wire format. By default a built-in provider's own, else `chat`."""
    api_version: str | None = None
    """Azure's `api-version`."""
    max_concurrency: int | None = Field(default=None, ge=1)
    """The most calls in flight at once, over all replicas."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """The most calls to begin in a minute, over all replicas."""
    stall_seconds: float | None = Field(default=None, gt=0)
    """How long a reply may be silent before the attempt fails."""
    stream: bool = True
    """Whether to ask for replies as streams."""
    cache: bool = True
    """Whether to ask for prompt caching, where it must be asked for."""
    prices: dict[str, Price] = {}
    """By model, over the built-in prices."""


class Root(Section):
    """A folder that an MCP server is told it may work in."""

    uri: str
    """Such as file:///srv/data."""
    name: str | None = None


class ServerConfig(Section):
    """An MCP server: a program to start, or an address. Only the tools service resolves its variables."""

    command: str | None = None
    """The program, without its arguments."""
    args: list[str] = Field(default=[], repr=False)
    """Its arguments."""
    env: dict[str, Text] = Field(default={}, repr=False)
    """Variables for its environment."""
    cwd: str | None = None
    """The folder that it runs in, relative to the project's."""
    url: WebAddress | None = Field(default=None, repr=False)
    """The address of a server that is already running."""
    headers: dict[str, Text] = Field(default={}, repr=False)
    """Sent with every request to `url`."""
    bearer_token: SecretStr | None = None
    """Sent to `url` as `Authorization: Bearer ...`."""
    target: str | None = Field(default=None, repr=False)
    """An address or a whole command line, in place of `url`, or of `command` and `args`."""
    transport: Literal["stdio", "http", "sse"] = "stdio"
    """By default `stdio` for a command, `sse` for an address that ends in /sse, and `http` for any other."""
    roots: list[Root] = []
    """The folders that it is told it may work in."""
    read_timeout_seconds: float | None = Field(default=None, gt=0)
    """How long one tool call may take."""
    trusted: bool = False
    """Whether to believe its hints that a tool is read-only or idempotent, and so may be tried again."""
    approval: Names = []
    """The tools that wait for a person's approval. `*` matches any text."""

    @classmethod
    def _completed(cls, data: dict[str, Any]) -> dict[str, Any]:
        if isinstance(data.get("target"), str):
            if data.keys() & {"command", "args", "url"}:
                raise ValueError("has `target`, which stands for `url` or for `command` and `args`. Keep one")
            data = data | _reached_by(data["target"].strip()) | {"target": None}
        if isinstance(url := data.get("url"), str):
            return {"transport": "sse" if re.match(r"[^?#]*/sse/?(?:[?#]|$)", url.strip()) else "http"} | data
        return data

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("must have exactly one of `command`, `url` and `target`")
        if (self.transport == "stdio") != (self.url is None):
            raise ValueError("has the wrong `transport`. Leave it out, or use stdio with a command and only there")
        return self


def _reached_by(target: str) -> dict[str, Any]:
    if re.match("https?://", target, re.IGNORECASE):
        return {"url": target}
    try:
        # A command that is copied from a web page often has no-break spaces.
        command, *args = shlex.split(target.replace("\u00a0", " "))
    except ValueError:
        raise ValueError("has a `target` that is not a command line. Close its quotes") from None
    return {"command": command, "args": args}


class AgentMemory(Section):
    """What an agent remembers."""

    scope: ScopeKind = "user"
    """Whose memories a run has: its thread's, its user's, or those that all of the agent's runs share."""
    tools: bool = True
    """Whether the model gets tools to remember, search and forget."""
    recall: int = Field(default=5, ge=0, le=MAX_RECALL)
    """How many memories that bear on a run's input are put in its system prompt."""


class MemoryConfig(Section):
    """How the memory service searches."""

    embedding_model: str | None = None
    """`provider.model`, or `fastembed.NAME` for a local one. Without it, only words are searched."""
    min_similarity: float = Field(default=0.15, ge=-1, le=1)
    """The cosine below which a memory is no match by meaning."""


class GuardrailConfig(Section):
    """A pattern that may not pass."""

    pattern: str
    """A regular expression, in RE2's syntax."""
    on: Names = ["input", "output"]
    """Any of `input`, `output` and `arguments`."""
    action: Literal["block", "rewrite", "retry"] = "block"
    """Fail the run, replace what matches, or have the model try again."""
    replacement: Text | None = None
    """For `rewrite`. By default, [redacted]."""
    reason: str | None = None
    """What the caller, or the model, is told."""
    tools: Names | None = None
    """The only tools whose arguments it checks. `*` matches any text."""
    name: str | None = None
    """In events and errors."""

    @model_validator(mode="wrap")
    @classmethod
    def _may_replace_with_nothing(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        is_empty = isinstance(data, dict) and data.get("replacement") == ""
        return validate(data).model_copy(update={"replacement": ""} if is_empty else {})


class StopConfig(Section):
    """When to complete a run early. Any one of the keys is enough, and its name is the `stop_reason`."""

    max_rounds: int | None = Field(default=None, ge=1)
    """Model calls."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds from the run's start, waiting included."""
    max_tokens: int | None = Field(default=None, ge=1)
    """Tokens in and out."""
    tool_called: Names | None = None
    """One of these tools has succeeded. `*` matches any text."""
    text_matches: str | None = None
    """The model's latest reply holds this regular expression."""
    consecutive_errors: int | None = Field(default=None, ge=1)
    """Tool calls in a row that failed."""
    looping: int | None = Field(default=None, ge=2)
    """How often the same calls may give the same results."""
    any: list["StopConfig"] = []
    """One of these holds."""
    all: list["StopConfig"] = []
    """Each of these holds."""


class BudgetConfig(Section):
    """The most that one run may spend on model calls."""

    tokens: int | None = Field(default=None, ge=1)
    """In and out."""
    cost: float | None = Field(default=None, gt=0)
    """In US dollars."""
    on_exhausted: Literal["fail", "wait"] = "fail"
    """`wait` asks a person for a top-up."""


class CompactionConfig(Section):
    """When and how a long conversation is summarised."""

    window: int | None = None
    """The model's context window in tokens. By default it is looked up, or learnt from the provider's error."""
    at: float | None = None
    """The share of the window at which to summarise."""
    model: str | None = None
    """By default, the agent's."""
    instruction: str | None = None
    """For the model that summarises."""


class ScheduleConfig(Section):
    """When to start an agent, and with what."""

    cron: str
    """Five fields, six with seconds first, or a word such as `@daily`."""
    input: JsonValue
    """What each run is given."""
    timezone: str = "UTC"
    """Such as Europe/Paris."""
    overlap: Overlap = "skip"
    """What a tick does while the run of an earlier one has not ended."""
    missed: Missed = "once"
    """Whether ticks that nothing was up to take lead to one late run, or to none."""
    user: str | None = None
    """Whom each run is for."""
    timeout: float | None = Field(default=None, gt=0)
    """Seconds after which each run fails."""


class AgentConfig(TeamKeys):
    """An agent that needs no code."""

    instruction: str = ""
    """The system prompt."""
    model: Names = []
    """`provider.model` or an alias, or a list of them to try in turn. By default, `default_model`."""
    servers: Names = []
    """The MCP servers whose tools it may call, by their names under `mcp.servers`."""
    toolboxes: Names = []
    """The toolboxes whose tools it may call: app.py's, or those that another deployment serves."""
    tool_filter: dict[str, Names] = {}
    """For a server or toolbox, the only tools of it to offer. `*` matches any text."""
    skills: Names = []
    """Folders to look in for SKILL.md, relative to the project's."""
    input: JsonObject | None = None
    """A JSON Schema that its input must fit."""
    output: JsonObject | None = None
    """A JSON Schema that the answer must fit."""
    max_repairs: int = Field(default=2, ge=0)
    """How often the model may mend an answer that does not fit `output`."""
    description: str = ""
    """What it is for."""
    version: str = ""
    tags: Names = []
    capabilities: Names = []
    """What it can do. `nlp.summarization` also counts as `nlp`."""
    requires: Names = []
    """Capabilities that other agents must have, or its worker does not start."""
    topics: Names = []
    """Each message that is published to one of these starts a run."""
    schedules: dict[str, ScheduleConfig] = {}
    """By name."""
    params: Params = {}
    """For the model, such as `temperature` and `max_tokens`."""
    use_history: bool = True
    """Whether the model sees the thread's earlier runs."""
    max_iterations: int = Field(default=50, ge=1)
    """The most model calls in one run."""
    parallel_tools: bool = True
    """Whether the calls in one reply run at once."""
    plugins: list[PluginEntry] = []
    """Each is a name, or a name with its options: `permissions`, `reminder`, `model_metrics` or a registered one."""
    guardrails: list[GuardrailConfig] = []
    stop: StopConfig | None = None
    state: JsonObject | None = None
    """What a new thread's state begins as."""
    on_busy: Policy = "queue"
    """What becomes of a message to a thread on which a run is under way."""
    human_input: bool = False
    """Whether the model has a tool with which to ask a person."""
    approval_timeout: float | None = Field(default=None, gt=0)
    """Seconds after which its approvals and questions expire. By default they never do."""
    budget: BudgetConfig | None = None
    compaction: CompactionConfig | None = CompactionConfig()
    """`false` for none."""
    memory: AgentMemory | None = None
    """`true` for the defaults."""

    @field_validator("memory", mode="before", json_schema_input_type=AgentMemory | bool | None)
    @classmethod
    def _switched(cls, value: Any) -> Any:
        return {"true": {}, "false": None}.get(str(value).lower(), value)

    @field_validator("compaction", mode="before", json_schema_input_type=CompactionConfig | bool | None)
    @classmethod
    def _compaction_switched(cls, value: Any) -> Any:
        return cls._switched(value)


class McpConfig(Section):
    """Model Context Protocol settings."""

    servers: dict[str, ServerConfig] = {}
    """MCP servers, by name."""


class ConfigFile(Section):
    """threadline.yaml: model providers, MCP servers, and agents that need no code."""

    default_model: str | None = None
    """`provider.model`, an alias or `passthrough`, for agents that name no model."""
    aliases: dict[str, Names] = {}
    """Names for models. Each gives a model string, or a list of them to try in turn."""
    generic: ProviderConfig | None = None
    openai: ProviderConfig | None = None
    ollama: ProviderConfig | None = None
    anthropic: ProviderConfig | None = None
    responses: ProviderConfig | None = None
    google: ProviderConfig | None = None
    openrouter: ProviderConfig | None = None
    groq: ProviderConfig | None = None
    deepseek: ProviderConfig | None = None
    mistral: ProviderConfig | None = None
    azure: ProviderConfig | None = None
    providers: dict[str, ProviderConfig] = {}
    """Your own providers, by name."""
    mcp: McpConfig = McpConfig()
    memory: MemoryConfig = MemoryConfig()
    agents: dict[str, AgentConfig] = {}
    """Agents, by name."""
    external_agents: Names = []
    """Agents that are deployed elsewhere, which those here and in app.py may name."""


PROVIDERS = tuple(name for name, field in ConfigFile.model_fields.items() if field.annotation == ProviderConfig | None)
"""The built-in ones."""
