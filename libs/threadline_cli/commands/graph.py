"""`threadline graph`: an agent as a diagram, with no stack running."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from threadline_cli.commands.arguments import Directory


def graph(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="An agent of app.py or threadline.yaml.")],
    directory: Directory = Path(),
) -> None:
    """Print an agent, and those that it calls, as a Mermaid flowchart."""
    from threadline.config import load_config
    from threadline.config.files import suggest
    from threadline.errors import SetupError
    from threadline.patterns.mermaid import mermaid
    from threadline.project import load_outline
    from threadline_cli.stack.environment import environment_for, read_environment

    folder = load_config(directory).folder
    os.environ.update(environment_for("agent", read_environment(folder, {})))
    os.chdir(folder)
    with redirect_stdout(sys.stderr):  # What app.py prints is no part of the diagram.
        agents = load_outline(folder).agents
    if agent not in agents:
        raise SetupError(f"{folder} has no agent {agent!r}. {suggest(agent, agents) if agents else ''}".strip())
    print(mermaid(agent, agents), end="", flush=True)
