"""The providers that need no configuration beyond a key. This module imports nothing heavy."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from threadline.config import ProviderConfig
    from threadline_llm.wire import Format

Schemas = Literal["never", "without_tools", "always"]


@dataclass(frozen=True)
class Dialect:
    """How one provider differs from what most servers of its format accept."""

    stream: bool = True
    cache: bool = True
    """Whether to ask for prompt caching, where it has to be asked for."""
    api_version: str | None = None
    schemas: Schemas = "never"
    """When it can hold an answer to a JSON Schema. On many servers, doing so keeps the model from calling tools."""
    reasoning: Literal["effort", "gpt", "nested", "switch"] = "effort"
    """How its Chat Completions takes a level of reasoning."""
    is_azure: bool = False
    marks_cache: bool = False
    """Its Chat Completions passes `cache_control` on to Anthropic's models."""
    takes_pdf: bool = True
    token_limit: str | None = None
    """The only name under which it takes a limit on the reply's tokens."""
    asks_for_usage: bool = True
    """False for a vendor that always reports usage, and refuses `stream_options`."""
    call_id: str = r"[A-Za-z0-9_-]{1,40}"
    takes_media: bool = True
    user_may_follow_tool: bool = True
    needs_reasoning: bool = False
    """Every message with calls must have `reasoning_content`, even if another provider wrote it."""
    needs_signature: bool = False
    """Every message with calls must have a thought signature, even if another provider wrote it."""


@dataclass(frozen=True)
class Preset:
    base_url: str | None = None
    key_variable: str | None = None
    default_model: str | None = None
    dialect: Dialect = Dialect()
    url_variable: str | None = None
    format: str = "chat"


_OPENAI = Dialect(schemas="always", reasoning="gpt", token_limit="max_completion_tokens")

PRESETS = {
    "openai": Preset("https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-4.1-mini", _OPENAI, "OPENAI_BASE_URL"),
    "responses": Preset(
        "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-4.1-mini", _OPENAI, "OPENAI_BASE_URL", "responses"
    ),
    "anthropic": Preset(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        "claude-haiku-4-5",
        Dialect(schemas="always"),
        "ANTHROPIC_BASE_URL",
        "anthropic",
    ),
    "azure": Preset(
        key_variable="AZURE_OPENAI_API_KEY",
        dialect=replace(_OPENAI, is_azure=True),
        url_variable="AZURE_OPENAI_ENDPOINT",
    ),
    "google": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-flash-latest",
        Dialect(schemas="without_tools", needs_signature=True),
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        "openai/gpt-4.1-mini",
        Dialect(schemas="without_tools", reasoning="nested", marks_cache=True, token_limit="max_tokens"),
    ),
    "groq": Preset("https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b", Dialect(takes_pdf=False)),
    "deepseek": Preset(
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        "deepseek-v4-flash",
        Dialect(reasoning="switch", token_limit="max_tokens", takes_media=False, needs_reasoning=True),
    ),
    "mistral": Preset(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        "mistral-small-latest",
        Dialect(
            schemas="without_tools",
            token_limit="max_tokens",
            asks_for_usage=False,
            call_id=r"[A-Za-z0-9]{9}",
            user_may_follow_tool=False,
        ),
    ),
    "ollama": Preset(
        "http://127.0.0.1:11434/v1",
        dialect=Dialect(schemas="without_tools", takes_pdf=False, token_limit="max_tokens"),
    ),
    "generic": Preset(key_variable="GENERIC_API_KEY", url_variable="GENERIC_BASE_URL"),
}


def make_format(name: str, config: "ProviderConfig | None") -> "Format":
    """The wire format of a preset, or of a provider that the user added."""
    # Imported here, since the command reads the presets too, and has to start quickly.
    from threadline_llm.wire.anthropic import AnthropicMessages
    from threadline_llm.wire.chat import ChatCompletions
    from threadline_llm.wire.responses import Responses

    preset = PRESETS.get(name, Preset())
    format, dialect = preset.format, preset.dialect
    if config:
        given = config.model_dump(include={"format", "stream", "cache", "api_version"}, exclude_none=True)
        format = given.pop("format", format)
        dialect = replace(dialect, **given)
        if config.base_url and preset.base_url not in (None, config.base_url) and dialect.schemas == "always":
            dialect = replace(dialect, schemas="without_tools")  # A stand-in may not manage both at once.
    if format == "anthropic":
        return AnthropicMessages(name, dialect)
    return Responses(name, dialect) if format == "responses" else ChatCompletions(name, dialect)
