"""What threadline.yaml may hold. Its JSON Schema is generated from these classes, docstrings included."""

import math
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from threadline.config.document import Unquoted

PASSTHROUGH = "passthrough"
"""The built-in model, which repeats the last user message."""

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_NUMERIC_PARAM = re.compile(r"temperature|seed|top_[pk]|min_p|\w+_penalty|max_\w*tokens")


def _typed(value: Any) -> Any:
    """Gives free-form values the types that JSON has."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if _NUMBER.fullmatch(value) and math.isfinite(float(value)):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return {"true": True, "false": False}.get(value.lower(), str(value))


def _params(params: dict[str, Any]) -> dict[str, Any]:
    typed = _typed(params)
    for name, value in typed.items():
        if _NUMERIC_PARAM.fullmatch(name) and isinstance(value, str) and "${" not in value:
            typed[name] = _typed(Unquoted(value.strip()))
            if isinstance(typed[name], str):
                raise ValueError(f"must give {name} as a number, such as 1 or 0.5")
    return dict(typed)


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.strip()
    except ValueError:
        pass  # Its message quotes the address, which may hold a password.
    raise ValueError("must be an address such as http://127.0.0.1:8080/v1")


def _empty_is_a_section(value: Any) -> Any:
    return {} if value is None else value


def _one_is_a_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _empty_is_text(value: Any) -> Any:
    return "" if value is None else value


Text = Annotated[str, BeforeValidator(_empty_is_text)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_left_out(cls, data: Any) -> Any:
        data = _empty_is_a_section(data)
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "") or key not in cls.model_fields}


class ProviderConfig(Section):
    """How to reach a model provider. Only the llm service resolves its variables."""

    base_url: Annotated[str, AfterValidator(_web_address)] | None = None
    """Where its API is, such as http://127.0.0.1:8080/v1."""
    api_key: SecretStr | None = None
    """Best given as "${NAME}", with NAME in the environment or in .env."""
    default_model: str | None = None
    """The model to use when a model string is only this provider's name."""
    default_headers: dict[str, Text] = Field(default={}, repr=False)
    """Sent with every request."""


class ServerConfig(Section):
    """An MCP server that speaks over standard input and output. Only the tools service resolves its variables."""

    command: str
    """The program, without its arguments."""
    args: list[str] = Field(default=[], repr=False)
    """Its arguments."""
    env: dict[str, Text] = Field(default={}, repr=False)
    """Variables for its environment."""
    cwd: str | None = None
    """The folder that it runs in, relative to this file's."""
    read_timeout_seconds: float | None = Field(default=None, gt=0)
    """How long one tool call may take."""


class AgentConfig(Section):
    """An agent that needs no code."""

    instruction: str = ""
    """The system prompt."""
    model: str | None = None
    """`provider.model`. By default, `default_model`."""
    servers: Annotated[list[str], BeforeValidator(_one_is_a_list)] = []
    """The MCP servers whose tools it may call, by their names under `mcp.servers`."""
    description: str = ""
    """What it is for."""
    params: Annotated[dict[str, Any], AfterValidator(_params)] = {}
    """For the model, such as `temperature` and `max_tokens`."""
    use_history: bool = True
    """Whether the model sees the thread's earlier runs."""
    max_iterations: int = Field(default=50, ge=1)
    """The most model calls in one run."""


class McpConfig(Section):
    """Model Context Protocol settings."""

    servers: dict[str, ServerConfig] = {}
    """MCP servers, by name."""


class ConfigFile(Section):
    """threadline.yaml: model providers, MCP servers, and agents that need no code."""

    default_model: str | None = None
    """`provider.model`, or `passthrough`, for agents that name no model."""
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
    mcp: McpConfig = McpConfig()
    agents: dict[str, AgentConfig] = {}
    """Agents, by name."""


PROVIDERS = tuple(name for name, field in ConfigFile.model_fields.items() if field.annotation == ProviderConfig | None)
