"""`threadline pause` and `resume`."""

import typer

from threadline_cli.commands.arguments import RunAsJson, RunId, RunsThread
from threadline_cli.signing import By, Reason, signature


def pause(thread: RunsThread, run: RunId, by: By = None, reason: Reason = None, as_json: RunAsJson = False) -> None:
    """Let a run's steps in hand end, and start no other."""
    from threadline_cli.connection import connection
    from threadline_cli.terminal.output import notice, print_json
    from threadline_cli.terminal.questions import how_to_answer

    with connection() as client:
        paused = client.pause(thread, run, **signature(by, reason))
    if as_json:
        print_json(paused)
    elif paused.has_ended:
        notice(f"The run had already ended: it is {paused.status}.")
    elif item := next((item for item in paused.waiting if item.kind == "paused"), None):
        notice(f"The run is paused. To go on: {how_to_answer(item)}")
    else:
        notice("The pause is stored, and takes effect when a worker reads it.")


def resume(thread: RunsThread, run: RunId, by: By = None, reason: Reason = None, as_json: RunAsJson = False) -> None:
    """Let a paused run go on.

    It then follows the run, and prints and exits as `run` does.
    """
    from threadline_cli.connection import connection
    from threadline_cli.terminal.following import follow

    with connection() as client:
        client.resume(thread, run, **signature(by, reason))
        outcome = follow(client, client.watch(thread, run), as_json=as_json, by=by)
    raise typer.Exit(outcome.code)
