"""`threadline signal`: give a workflow a value that it waits for."""

import json
from typing import Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.commands.pausing import AsJson, RunId, ThreadName


def signal(
    thread: ThreadName,
    run: RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The signal's name.")],
    value: Annotated[str, typer.Argument(metavar="JSON", help="Its value.")] = "null",
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Makes a repeat harmless.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a signal to a workflow's run."""
    from threadline_cli.connection import connection
    from threadline_cli.terminal.output import notice, print_json

    try:
        given = json.loads(value)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"""The value is not JSON: {error}. Text needs its own quotes, as in '"paid"'.""") from None
    with connection() as client:
        signalled = client.signal(thread, run, name, given, id=id)
    if as_json:
        print_json(signalled)
    else:
        notice(f"The signal is stored. The run is {signalled.status}.")
