"""Arguments that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from threadline.errors import SetupError

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The folder with app.py and threadline.yaml.")]
RunsThread = Annotated[str, typer.Argument(metavar="THREAD", help="The run's thread.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id, as `events` shows it.")]
Input = Annotated[str, typer.Argument(metavar="TEXT", help="What the agent is given. A typed one reads it as JSON.")]
Id = Annotated[str | None, typer.Option("--id", metavar="ID", help="Makes a repeat harmless.")]
User = Annotated[str | None, typer.Option("--user", metavar="USER", help="Whom the runs are for.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with nothing shortened.")]
RunAsJson = Annotated[bool, typer.Option("--json", help="Print the whole run as JSON.")]
Tree = Annotated[bool, typer.Option("--tree", help="With its children, and theirs.")]
Agents = Annotated[list[str] | None, typer.Option("--agent", metavar="AGENT", help="Only this agent's. Repeatable.")]
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help="Such as 10m, 14:30 or 2030-01-31T14:30.")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Written as for --since.")]
InFile = Annotated[
    str | None, typer.Option("--thread", metavar="THREAD", help="Which thread of the file. By default, its first.")
]


def from_json(what: str, text: str, wanted: str, kind: type = object) -> Any:
    """`wanted` says what the argument must be, with an example."""
    try:
        if isinstance(value := json.loads(text), kind):
            return value
    except (ValueError, RecursionError):
        pass
    raise SetupError(f"{what} must be {wanted}.")
