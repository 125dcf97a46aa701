"""Arguments that several commands share."""

import json
from typing import Annotated, Any

import typer

from threadline.errors import SetupError

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")]
Input = Annotated[str, typer.Argument(metavar="TEXT", help="What the agent is given. A typed one reads it as JSON.")]
Id = Annotated[str | None, typer.Option("--id", metavar="ID", help="Makes a repeat harmless.")]
User = Annotated[str | None, typer.Option("--user", metavar="USER", help="Whom the runs are for.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with nothing shortened.")]
Tree = Annotated[bool, typer.Option("--tree", help="With its children, and theirs.")]
Agents = Annotated[list[str] | None, typer.Option("--agent", metavar="AGENT", help="Only this agent's. Repeatable.")]
Since = Annotated[str | None, typer.Option("--since", metavar="TIME", help="Such as 10m, 14:30 or 2030-01-31T14:30.")]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Written as for --since.")]
InFile = Annotated[
    str | None, typer.Option("--thread", metavar="THREAD", help="Which thread of the file. By default, its first.")
]


def json_schema(option: str, text: str | None) -> dict[str, Any]:
    try:
        if isinstance(schema := json.loads(text or "{}"), dict):
            return schema
    except (ValueError, RecursionError):
        pass
    raise SetupError(f"""{option} must be a JSON Schema, such as '{{"type": "string"}}'.""")
