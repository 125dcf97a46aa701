"""Models that may be named without their provider, as fast-agent's users name them."""

import re

ALIASES = {
    **dict.fromkeys(("sonnet", "sonnet5", "claude"), "claude-sonnet-5"),
    **dict.fromkeys(("sonnet4", "sonnet46"), "claude-sonnet-4-6"),
    **dict.fromkeys(("haiku", "haiku45"), "claude-haiku-4-5"),
    **dict.fromkeys(("opus", "opus5"), "claude-opus-5"),
    **dict.fromkeys(("fable", "fable5"), "claude-fable-5"),
    **{f"opus4{minor}": f"claude-opus-4-{minor}" for minor in "678"},
    "opus4": "claude-opus-4-8",
    **{f"gpt5{rest}": f"gpt-5.{rest}" for rest in ("1", "2", "4", "4-mini", "4-nano", "5", "6")},
    **{f"gpt56-{size}": f"gpt-5.6-{size}" for size in ("sol", "terra", "luna")},
    "codex": "gpt-5.3-codex",
    "chatgpt": "chat-latest",
    **dict.fromkeys(("gemini", "gemini3.1", "gemini31pro"), "gemini-3.1-pro-preview"),
    **dict.fromkeys(("gemini35", "gemini35flash", "gemini3.5flash"), "gemini-3.5-flash"),
    "gemini2": "gemini-2.0-flash",
    "gemini25": "gemini-2.5-flash",
    "gemini25pro": "gemini-2.5-pro",
    "gemini3": "gemini-3-pro-preview",
    "gemini3flash": "gemini-3-flash-preview",
    "gemini3.1flashlite": "gemini-3.1-flash-lite-preview",
    "deepseek": "deepseek-v4-flash",
    "deepseekpro": "deepseek-v4-pro",
}

# By how a model's name begins. OpenAI's reasoning models take tools only through Responses.
_FAMILIES = {
    "anthropic": r"claude-",
    "responses": r"gpt-[5-9]|o\d(-|$)|chat-latest$",
    "openai": r"gpt-[34]",
    "google": r"gemini-",
    "deepseek": r"deepseek-(v\d|chat$|reasoner$)",
    "mistral": r"(mistral|magistral|ministral|codestral|devstral)-",
}


def provider_of(model: str) -> str | None:
    return next((provider for provider, family in _FAMILIES.items() if re.match(family, model)), None)
