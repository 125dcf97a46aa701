"""`make demo`: an agent's worker is killed during a refund, and the customer is paid exactly once."""

import shutil
import signal
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import threadline
from examples.demo.containers import containers
from examples.demo.models import chosen_model
from examples.demo.processes import processes
from examples.demo.screen import DemoError, heading, say
from examples.demo.stage import Stage
from examples.demo.story import Story
from threadline.errors import SetupError, ThreadlineError
from threadline.logs import configure_logging
from threadline_cli.exits import Exit
from threadline_cli.terminal.output import notice

KEPT_LOG_LINES = 400


class Compose(StrEnum):
    single = "single"
    cluster = "cluster"


def main(
    model: Annotated[str, typer.Option(help="scripted, local or provider.model. By default, the best there is.")] = "",
    compose: Annotated[Compose | None, typer.Option(help="Run in Docker, with the scripted model.")] = None,
) -> None:
    """Kill an agent's worker during a refund, and check that the run finishes and pays once."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    configure_logging("warning")
    services_log: deque[str] = deque(maxlen=KEPT_LOG_LINES)
    try:
        _perform(model.strip(), compose, services_log.append)
    except SetupError as error:
        if compose and services_log:  # Compose says only which container failed.
            notice("\n".join(services_log), "dim")
        notice(str(error), "red")
        raise typer.Exit(Exit.SETUP) from None
    except (DemoError, ThreadlineError) as error:
        notice("\n".join(["\nWhat the services printed:", *services_log]), "dim")
        notice(f"\nThe demo failed. {error}", "bold red")
        raise typer.Exit(Exit.FAILED) from None


def _perform(wanted: str, compose: Compose | None, log: Callable[[str], None]) -> None:
    if compose and wanted not in ("", "scripted"):
        raise SetupError("On Compose the demo has only the scripted model.")
    with ExitStack() as running:
        app = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="threadline-demo-")), "app")
        app.mkdir()
        shutil.copy(Path(__file__).with_name("app.py"), app)
        if compose:
            description = "scripted. Everything else is real. The first start builds the images, which takes minutes"
            staging = containers(app, log, cluster=compose == "cluster")
        else:
            model = running.enter_context(chosen_model(wanted))
            description, staging = model.description, processes(app, model, log)

        heading("Threadline")
        say("model", f"{description}.")
        stage: Stage = running.enter_context(staging)
        say("processes", stage.description)
        client = running.enter_context(threadline.connect(stage.nats_url, namespace=stage.namespace))
        Story(stage, client).tell()


if __name__ == "__main__":
    typer.run(main)
