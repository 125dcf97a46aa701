"""`threadline checkpoints`: names for points in a thread."""

from typing import Annotated

import typer

from threadline.errors import NotFoundError
from threadline_cli.commands.arguments import AsJson

checkpoints = typer.Typer(
    help="Name points in a thread, to look at or fork from.", no_args_is_help=True, rich_markup_mode=None
)

Thread = Annotated[str, typer.Argument(metavar="THREAD", help="The thread's name.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The checkpoint's name.")]


@checkpoints.command()
def save(
    thread: Thread,
    name: Name,
    at: Annotated[int | None, typer.Option("--at", metavar="N", help="An event's id. By default, the last.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Move the name if it is taken.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give a name to a point in a thread."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import notice, print_json

    saved = with_client(lambda client: client.save_checkpoint(thread, name, at=at, replace=replace))
    print_json(saved) if as_json else notice(f"{saved.name} stands at event {saved.event}.")


@checkpoints.command("list")
def list_checkpoints(thread: Thread, as_json: AsJson = False) -> None:
    """List the named ones, and the ends of the last ten runs."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    listed = with_client(lambda client: client.checkpoints(thread))
    (output.print_json if as_json else listings.print_checkpoints)(listed)


@checkpoints.command()
def load(thread: Thread, name: Name, as_json: AsJson = False) -> None:
    """Print the conversation and the state at one. The thread stays as it is."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import output, transcript

    loaded = with_client(lambda client: client.checkpoint(thread, name))
    if as_json:
        output.print_json(loaded)
    else:
        transcript.print_title(loaded.thread, f"at {loaded.name}, after event {loaded.event}")
        transcript.print_messages("Conversation", loaded.history)
        transcript.print_value("State", loaded.state)


@checkpoints.command()
def delete(thread: Thread, name: Name) -> None:
    """Take a name away. Exits with 1 if there is none."""
    from threadline_cli.connection import with_client

    if not with_client(lambda client: client.delete_checkpoint(thread, name)):
        raise NotFoundError(f"The thread {thread!r} has no checkpoint {name!r}.")
