"""Arguments that the commands for topics, schedules and agents share."""

import json
from typing import Annotated, Any

import typer

from threadline.errors import SetupError

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")]
Input = Annotated[str, typer.Argument(metavar="TEXT", help="What the agent is given. A typed one reads it as JSON.")]
Id = Annotated[str | None, typer.Option("--id", metavar="ID", help="Makes a repeat harmless.")]
User = Annotated[str | None, typer.Option("--user", metavar="USER", help="Whom the runs are for.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with nothing shortened.")]


def json_schema(option: str, text: str | None) -> dict[str, Any]:
    try:
        if isinstance(schema := json.loads(text or "{}"), dict):
            return schema
    except (ValueError, RecursionError):
        pass
    raise SetupError(f"""{option} must be a JSON Schema, such as '{{"type": "string"}}'.""")
