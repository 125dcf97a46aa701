"""The settings that a local stack reads, and which of them each service may see."""

import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from threadline.config import read_dotenv
from threadline.errors import SetupError

SERVICES = ("agent", "llm", "tools", "memory", "projector", "gateway")
DRAIN_SECONDS = 30

PROVIDERS = (
    "ANTHROPIC AZURE_OPENAI CEREBRAS COHERE DEEPSEEK FIREWORKS GEMINI GENERIC GOOGLE GROQ MISTRAL OLLAMA OPENAI "
    "OPENROUTER PERPLEXITY RESPONSES TOGETHER XAI"
)
# A variable that is listed here reaches these services and no others.
SEEN_ONLY_BY: dict[str, tuple[str, ...]] = {
    **{f"{provider}_API_KEY": ("llm",) for provider in PROVIDERS.split()},
    "ANTHROPIC_AUTH_TOKEN": ("llm",),
    "THREADLINE_DATABASE_URL": ("memory", "projector", "gateway"),
    "THREADLINE_API_KEY": ("gateway",),
    "THREADLINE_HOST": ("gateway",),
    "THREADLINE_PORT": ("gateway",),
}


def read_environment(directory: Path, overrides: Mapping[str, str]) -> dict[str, str]:
    """The folder's .env, under this process's environment, under `overrides`."""
    return {**read_dotenv(directory), **os.environ, **overrides}


def environment_for(service: str, env: Mapping[str, str]) -> dict[str, str]:
    visible = {name: value for name, value in env.items() if service in SEEN_ONLY_BY.get(name, (service,))}
    # MCP servers that are installed beside Threadline are found even if its virtual environment is not activated.
    visible["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    visible["PYTHONUNBUFFERED"] = "1"
    if (port := env.get("THREADLINE_METRICS_PORT", "")).isdecimal() and int(port) and service in SERVICES:
        # Each its own, so that a reload does not shuffle them.
        visible["THREADLINE_METRICS_PORT"] = str(int(port) + SERVICES.index(service))
    return visible


def drain_seconds(env: Mapping[str, str]) -> float:
    text = env.get("THREADLINE_DRAIN_SECONDS") or str(DRAIN_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise SetupError(f"THREADLINE_DRAIN_SECONDS is {text!r}. Set it to a number of seconds, such as 30.")
    return seconds
