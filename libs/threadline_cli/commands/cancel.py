"""`threadline cancel`: end a run."""

from typing import Annotated

import typer


def cancel(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The run's thread.")],
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's id, as `events` shows it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole run as JSON.")] = False,
) -> None:
    """End a run. One that has ended already stays as it is."""
    from threadline_cli.connection import connection
    from threadline_cli.terminal import following
    from threadline_cli.terminal.output import notice, print_json

    with connection() as client:
        ended = following.cancel(client, thread, run)
    if as_json:
        print_json(ended)
    elif ended.has_ended:
        notice("The run was cancelled." if ended.status == "cancelled" else f"The run had already {ended.status}.")
