"""`threadline serve`: one service in this process, as a container runs it."""

import importlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from threadline_cli.commands.arguments import Directory


class Service(StrEnum):
    agent = "agent"
    llm = "llm"
    tools = "tools"
    memory = "memory"
    projector = "projector"
    gateway = "gateway"


def serve(
    service: Annotated[Service, typer.Argument(metavar="SERVICE", help=f"One of: {', '.join(Service)}.")],
    directory: Directory = Path(),
) -> None:
    """Run one service, as a container does.

    It finds its servers by THREADLINE_NATS_URL and THREADLINE_DATABASE_URL, and drains on SIGTERM.
    """
    from threadline.settings import load_settings
    from threadline.telemetry.setup import telemetry

    settings = load_settings()
    with telemetry(service.value, settings):
        importlib.import_module(f"threadline_{service}.main").main(directory.resolve(), settings)
