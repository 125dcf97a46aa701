"""`threadline cancel`: end a run."""

from threadline_cli.commands.arguments import RunAsJson, RunId, RunsThread


def cancel(thread: RunsThread, run: RunId, as_json: RunAsJson = False) -> None:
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
