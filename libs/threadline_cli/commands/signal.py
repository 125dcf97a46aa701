"""`threadline signal`: give a workflow a value that it waits for."""

from typing import Annotated

import typer

from threadline_cli.commands.arguments import Id, RunAsJson, RunId, RunsThread, from_json


def signal(
    thread: RunsThread,
    run: RunId,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The signal's name.")],
    value: Annotated[str, typer.Argument(metavar="JSON", help="Its value.")] = "null",
    id: Id = None,
    as_json: RunAsJson = False,
) -> None:
    """Send a signal to a workflow's run."""
    from threadline_cli.connection import connection
    from threadline_cli.terminal.output import notice, print_json

    given = from_json("The value", value, """JSON. Text needs its own quotes, as in '"paid"'""")
    with connection() as client:
        signalled = client.signal(thread, run, name, given, id=id)
    if as_json:
        print_json(signalled)
    else:
        notice(f"The signal is stored. The run is {signalled.status}.")
