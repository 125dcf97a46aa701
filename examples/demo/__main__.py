"""`make demo`: an agent's worker is killed during a refund, and the customer is paid exactly once."""

import shutil
import signal
import tempfile
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
import yaml

import threadline
from examples.demo.models import chosen_model
from examples.demo.screen import DemoError, heading, say
from examples.demo.story import Story
from threadline.config import CONFIG_FILE
from threadline.errors import SetupError, ThreadlineError
from threadline.logs import configure_logging
from threadline_cli.exits import Exit
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.supervisor import LocalStack
from threadline_cli.terminal.output import notice

KEPT_LOG_LINES = 200

# The demo kills a worker, so it keeps away from any servers that the user's settings name.
OWN_STACK = {
    "THREADLINE_NATS_URL": "",
    "THREADLINE_DATABASE_URL": "",
    "THREADLINE_HOST": "127.0.0.1",
    "THREADLINE_DRAIN_SECONDS": "2",
}


def main(
    model: Annotated[str, typer.Option(help="scripted, local or provider.model. By default, the best there is.")] = "",
) -> None:
    """Kill an agent's worker during a refund, and check that the run finishes and pays once."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    configure_logging("warning")
    services_log: deque[str] = deque(maxlen=KEPT_LOG_LINES)
    try:
        _perform(model.strip(), services_log)
    except SetupError as error:
        notice(str(error), "red")
        raise typer.Exit(Exit.SETUP) from None
    except (DemoError, ThreadlineError) as error:
        notice("\n".join(["\nWhat the services printed:", *services_log]), "dim")
        notice(f"\nThe demo failed. {error}", "bold red")
        raise typer.Exit(Exit.FAILED) from None


def _perform(wanted: str, services_log: deque[str]) -> None:
    stack_log: list[str] = []

    def log(source: str, line: str) -> None:
        services_log.append(f"{source:<9} | {line}")
        if source == "stack":
            stack_log.append(line)

    with ExitStack() as running:
        model = running.enter_context(chosen_model(wanted))
        folder = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="threadline-demo-")))
        shutil.copy(Path(__file__).with_name("app.py"), folder)
        (folder / CONFIG_FILE).write_text(yaml.safe_dump(model.config))

        heading("Threadline")
        say("model", f"{model.description}.")
        stack = running.enter_context(LocalStack(folder, env=model.env | OWN_STACK, log=log))
        say("processes", f"NATS, Postgres, {', '.join(SERVICES)}.")
        client = running.enter_context(threadline.connect(stack.nats_url, namespace=stack.namespace))
        Story(stack, client, stack_log).tell()


if __name__ == "__main__":
    typer.run(main)
