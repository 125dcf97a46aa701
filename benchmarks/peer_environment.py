"""The peers' own Python environment: installed once from their pins, and kept from talking to anyone."""

import hashlib
import os
import sys
from pathlib import Path

from benchmarks.model import ROOT
from threadline_cli.stack.programs import cache

PINS = ROOT / "benchmarks" / "peers" / "requirements.txt"
SHOWN = ("dbos", "pydantic-ai-slim", "langgraph", "langgraph-checkpoint-postgres", "langchain")

# Workers get these and nothing else, so no key, proxy or tracing address of the user's reaches them.
VARIABLES = {
    "PATH": os.defpath,
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def python() -> Path:
    digest = hashlib.sha256(PINS.read_bytes() + sys.version.encode()).hexdigest()[:12]
    return cache.installed(f"benchmark-peers-{digest}", _install) / "venv" / "bin" / "python"


def versions() -> str:
    pins = dict(line.split()[0].split("==") for line in PINS.read_text().splitlines())
    return ", ".join(f"{name} {pins[name]}" for name in SHOWN)


def _install(folder: Path) -> None:
    uv, venv = [sys.executable, "-m", "uv"], str(folder / "venv")
    cache.run_installer("make the peers' environment", [*uv, "venv", "--python", sys.executable, venv])
    install = [*uv, "pip", "install", "--compile-bytecode", "--python", venv, "--requirement", str(PINS)]
    cache.run_installer("install the peers", install)
