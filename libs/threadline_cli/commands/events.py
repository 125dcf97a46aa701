"""`threadline events`: what has happened on a thread."""

from typing import Annotated

import typer


def events(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The thread's name.")],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing events as they happen.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event whole, as a line of JSON.")] = False,
) -> None:
    """Print a thread's events, one on each line."""
    from threadline.client import Client
    from threadline.core.events import Entry
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import print_json
    from threadline_cli.terminal.timeline import print_row

    async def print_events(client: Client) -> None:
        async for entry in client.events(thread, follow=follow, held=True):
            assert isinstance(entry, Entry)
            if as_json:
                print_json(entry.as_dict())
            else:
                print_row(entry)

    with_client(print_events)
