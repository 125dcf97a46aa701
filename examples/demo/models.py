"""Which model the demo uses, and how its app is told."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from examples.demo.local_model import local_model
from examples.demo.scripted_model import scripted_model
from threadline.config import read_dotenv
from threadline.errors import SetupError
from threadline.project import model_problem
from threadline_cli.model_choice import keyed_model
from threadline_cli.terminal.output import notice


class Model(NamedTuple):
    description: str
    config: dict[str, Any]
    """For threadline.yaml."""
    env: dict[str, str]


@contextmanager
def chosen_model(wanted: str) -> Iterator[Model]:
    """`wanted` is `scripted`, `local`, a `provider.model`, or empty for the best that there is."""
    with ExitStack() as servers:
        if wanted == "scripted":
            yield _scripted(servers, "as you asked")
        elif wanted == "local":
            yield _local(servers)
        elif wanted:
            if problem := model_problem(wanted):
                raise SetupError(f"{problem} The demo also takes MODEL=scripted and MODEL=local.")
            yield _hosted(wanted, "as you asked")
        elif keyed := keyed_model(Path.cwd()):
            yield _hosted(keyed.model, f"since {keyed.key_variable} is set")
        else:
            yield _local_or_scripted(servers)


def _hosted(model: str, why: str) -> Model:
    return Model(f"{model}, {why}", {"default_model": model}, {**read_dotenv(Path.cwd()), **os.environ})


def _local_or_scripted(servers: ExitStack) -> Model:
    try:
        return _local(servers)
    except SetupError as error:
        notice(f"{error}\nGoing on with a scripted model.", "yellow")
        return _scripted(servers, "since no real one could be installed")


def _local(servers: ExitStack) -> Model:
    base_url, name = servers.enter_context(local_model())
    config = {"default_model": f"ollama.{name}", "ollama": {"base_url": base_url}}
    return Model(f"{name}, a real model, on this machine", config, {})


def _scripted(servers: ExitStack, why: str) -> Model:
    # A key of its own, so that the user's GENERIC_API_KEY is not sent here.
    provider = {"base_url": servers.enter_context(scripted_model()), "api_key": "none"}
    config = {"default_model": "generic.scripted", "generic": provider}
    return Model(f"scripted, {why}. Everything else is real", config, {})
