"""`threadline serve`: one service in this process, as a container runs it."""

import importlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Service(StrEnum):
    agent = "agent"
    llm = "llm"
    tools = "tools"
    memory = "memory"
    projector = "projector"
    gateway = "gateway"


def serve(
    service: Annotated[Service, typer.Argument(metavar="SERVICE", help=f"One of: {', '.join(Service)}.")],
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder with app.py and threadline.yaml.")
    ] = Path(),
) -> None:
    """Run one service, as a container does.

    It finds its servers by THREADLINE_NATS_URL and THREADLINE_DATABASE_URL, and drains on SIGTERM.
    """
    from threadline.logs import configure_logging
    from threadline.settings import load_settings
    from threadline.telemetry.recent import RING

    settings = load_settings()
    configure_logging(settings.log_level, service=service.value, sinks=[RING.add])
    importlib.import_module(f"threadline_{service}.main").main(directory.resolve(), settings)
