"""`threadline fork`: go on from a point in a thread's past."""

from typing import Annotated

import typer

from threadline_cli.commands.arguments import RunAsJson, from_json


def fork(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The thread to go on from. It does not change.")],
    at: Annotated[
        int | None, typer.Option("--at", metavar="N", help="An event, as `events` numbers it. By default the last.")
    ] = None,
    checkpoint: Annotated[
        str | None, typer.Option("--checkpoint", metavar="NAME", help="In place of --at: one of its checkpoints.")
    ] = None,
    to: Annotated[str | None, typer.Option("--to", metavar="THREAD", help="The new thread's name.")] = None,
    message: Annotated[
        str | None, typer.Option("--message", metavar="TEXT", help="In place of the last input up to there.")
    ] = None,
    result: Annotated[
        str | None, typer.Option("--result", metavar="TEXT", help="In place of the last result up to there.")
    ] = None,
    state: Annotated[
        str | None, typer.Option("--state", metavar="JSON", help="Keys to set in the thread's state.")
    ] = None,
    allow_effects: Annotated[
        bool, typer.Option("--allow-effects", help="Let new side effects happen without approval.")
    ] = False,
    as_json: RunAsJson = False,
) -> None:
    """Go on from an event of THREAD, as a new thread.

    A side effect that THREAD had is never repeated, and a new one waits for approval. It follows the run, and prints
    and exits as `run` does.
    """
    from threadline_cli.connection import connection
    from threadline_cli.terminal.following import follow
    from threadline_cli.terminal.output import notice

    keys = from_json("--state", state or "{}", """a JSON object, such as '{"tier": "gold"}'""", dict)
    with connection() as client:
        run = client.fork(
            thread,
            at,
            checkpoint=checkpoint,
            to=to,
            message=message,
            result=result,
            state=keys,
            allow_effects=allow_effects,
            wait=0,
        )
        notice(f"Forked to the thread {run.thread}", "dim")
        outcome = follow(client, client.watch(run.thread, run.id), as_json=as_json)
    raise typer.Exit(outcome.code)
