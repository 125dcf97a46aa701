"""A real model with no key: a running Ollama's, else a small one that is installed in Threadline's cache."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
from rich.console import Console
from rich.prompt import Confirm

from threadline.errors import SetupError
from threadline_cli.stack.child import Child
from threadline_cli.stack.ports import LOOPBACK, free_port
from threadline_cli.stack.programs import cache, conda
from threadline_cli.stack.waiting import wait_until

WEIGHTS = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NAME = "smollm2"
OLLAMA_PORT = 11434
DISK_BYTES = 13 * 10**9  # At the peak of the import: the download, Ollama's copy, a converted one and the result.
ASK_SECONDS = 5
START_SECONDS = 60
STOP_SECONDS = 10

# The model's stock template ignores tools, so this one asks for the call format that it was trained on. Ollama learns
# how to parse calls from the text that follows `if .ToolCalls`. Once a tool has answered, the tools are left out:
# offered them again, a model this small repeats its call instead of answering.
TEMPLATE = """
{{- $answered := false }}{{ range .Messages }}{{ $answered = eq .Role "tool" }}{{ end -}}
<|im_start|>system
{{ .System }}
{{- if and .Tools (not $answered) }}
You are an expert in composing functions. Answer the request by calling one of these tools:
<tools>{{ json .Tools }}</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
<tool_call>[{"name": "func_name", "arguments": {"argument1": "value1", "argument2": "value2"}}]</tool_call>
{{- end }}<|im_end|>
{{ range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
The tool answered: {{ .Content }}
Tell me the result in one plain sentence.<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ if .ToolCalls }}<tool_call>[{{ range $i, $call := .ToolCalls }}{{ if $i }}, {{ end -}}
{"name": "{{ $call.Function.Name }}", "arguments": {{ json $call.Function.Arguments }}}
{{- end }}]</tool_call>{{ else }}{{ .Content }}{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""

# top_k 1 always takes the likeliest token. A temperature of 0 would not hold: the Chat Completions API overrides it.
MODELFILE = f'FROM .\nTEMPLATE """{TEMPLATE}"""\nPARAMETER stop "<|im_end|>"\nPARAMETER top_k 1\n'

console = Console(stderr=True, highlight=False, markup=False)


class LocalModel(NamedTuple):
    base_url: str  # Of a Chat Completions API.
    name: str


@contextmanager
def local_model() -> Iterator[LocalModel]:
    """A model that can call tools. Raises SetupError if there is none and one cannot, or may not, be installed."""
    address = _users_ollama()
    if name := _model_with_tools(address):
        yield LocalModel(f"{address}/v1", name)
        return
    if not cache.is_installed(NAME):
        _ask_to_install()
    with _own_ollama(cache.installed(NAME, _install)) as env:
        yield LocalModel(f"{env['OLLAMA_HOST']}/v1", NAME)


def _users_ollama() -> str:
    """OLLAMA_HOST as Ollama reads it: a URL, or a host with or without a port."""
    host = os.environ.get("OLLAMA_HOST", "").rstrip("/") or LOOPBACK
    if "://" in host:
        return host
    return f"http://{host}" if ":" in host else f"http://{host}:{OLLAMA_PORT}"


def _model_with_tools(address: str) -> str | None:
    try:
        with httpx.Client(base_url=address, timeout=ASK_SECONDS, trust_env=False) as ollama:
            for model in ollama.get("/api/tags").raise_for_status().json()["models"]:
                if model.get("remote_host"):  # It runs in Ollama's cloud, on the user's account.
                    continue
                if "tools" in ollama.post("/api/show", json={"model": model["name"]}).json().get("capabilities", []):
                    return str(model["name"])
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError):
        pass  # Nothing listens there, or it is not Ollama.
    return None


def _ask_to_install() -> None:
    console.print(
        f"No running Ollama has a model that calls tools. Installing Ollama and {WEIGHTS} "
        f"downloads 3.5 GB, takes a few minutes, and leaves 1.9 GB in {cache.directory()}."
    )
    if sys.stdin.isatty() and console.is_terminal and not Confirm.ask("Install them?", console=console, default=True):
        raise SetupError("The local model was not installed. Set a provider key, or use MODEL=scripted.")


def _install(home: Path) -> None:
    if (free := shutil.disk_usage(home).free) < DISK_BYTES:
        raise SetupError(
            f"Importing the model needs {DISK_BYTES / 1e9:.0f} GB for a while, and {home} has {free / 1e9:.1f} GB "
            "free. Set THREADLINE_CACHE_DIR to a larger disk, or use MODEL=scripted."
        )
    download = cache.directory() / f"{NAME}-download"  # Outside `home`, so that an interrupted download resumes.
    with _own_ollama(home) as env:
        _download(download)
        (download / "Modelfile").write_text(MODELFILE)
        console.print("Importing the model into Ollama (about a minute)")
        command = [str(_ollama()), "create", NAME, "--quantize", "q8_0"]
        # Its progress bars are for a terminal only.
        shown = None if console.is_terminal else subprocess.DEVNULL
        if subprocess.run(command, cwd=download, env=env, stdout=shown, stderr=shown).returncode != 0:
            raise SetupError(f"Ollama could not import the model. See {home / 'ollama.log'}, or use MODEL=scripted.")
    shutil.rmtree(download)


def _download(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    try:
        # The repository also holds the same weights in other formats, in subfolders.
        snapshot_download(WEIGHTS, local_dir=folder, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="*/*")
    except Exception as error:  # The hub's client lets out the errors of several HTTP libraries.
        raise SetupError(
            f"Could not download {WEIGHTS}: {error}\nCheck the network and try again, or use MODEL=scripted."
        ) from None


def _ollama() -> Path:
    return conda.installed("ollama", "ollama * cpu*") / "bin" / "ollama"


@contextmanager
def _own_ollama(home: Path) -> Iterator[dict[str, str]]:
    """Runs an Ollama that keeps everything in `home`, and yields the environment that its commands need."""
    address = f"http://{LOOPBACK}:{free_port()}"
    env = {"PATH": os.defpath, "HOME": str(home), "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1"}
    with (home / "ollama.log").open("wb") as log:
        server = Child([_ollama(), "serve"], env=env, stdout=log, stderr=log)
    try:
        wait_until(lambda: server.exit_code is not None or _answers(address), START_SECONDS)
        if not _answers(address):
            raise SetupError(f"Ollama did not start. See {home / 'ollama.log'}, or use MODEL=scripted.")
        yield env
    finally:
        server.stop(STOP_SECONDS)


def _answers(address: str) -> bool:
    try:
        return httpx.get(f"{address}/api/version", timeout=ASK_SECONDS, trust_env=False).is_success
    except httpx.HTTPError:
        return False
