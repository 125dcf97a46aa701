"""The providers that need no configuration beyond a key. This module imports nothing heavy."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadline.config import ProviderConfig
    from threadline_llm.wire import Format


@dataclass(frozen=True)
class Dialect:
    """How one vendor's Chat Completions differs from what most servers accept."""

    stream: bool = True
    cache: bool = True
    api_version: str | None = None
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


PRESETS = {
    "openai": Preset(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        "gpt-4.1-mini",
        Dialect(token_limit="max_completion_tokens"),
        url_variable="OPENAI_BASE_URL",
    ),
    "anthropic": Preset("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-haiku-4-5"),
    "google": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        "gemini-flash-latest",
        Dialect(needs_signature=True),
    ),
    "openrouter": Preset(
        "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openai/gpt-4.1-mini", Dialect(token_limit="max_tokens")
    ),
    "groq": Preset("https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    "deepseek": Preset(
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        "deepseek-v4-flash",
        Dialect(token_limit="max_tokens", takes_media=False, needs_reasoning=True),
    ),
    "mistral": Preset(
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        "mistral-small-latest",
        Dialect(token_limit="max_tokens", asks_for_usage=False, call_id=r"[A-Za-z0-9]{9}", user_may_follow_tool=False),
    ),
    "ollama": Preset("http://127.0.0.1:11434/v1", dialect=Dialect(token_limit="max_tokens")),
    "generic": Preset(key_variable="GENERIC_API_KEY", url_variable="GENERIC_BASE_URL"),
}


def make_format(name: str, config: "ProviderConfig | None") -> "Format":
    """The wire format of a preset, or of a provider that the user added."""
    from threadline_llm.wire.chat import ChatCompletions

    dialect = PRESETS.get(name, Preset()).dialect
    if config:
        given = config.model_dump(include={"stream", "cache", "api_version"}, exclude_none=True)
        dialect = replace(dialect, **given)
    return ChatCompletions(name, dialect)
