"""`threadline answer`: decide what a run waits for."""

from typing import Annotated

import typer

from threadline.errors import SetupError


def answer(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The thread of the run that waits.")],
    waiting: Annotated[str, typer.Argument(metavar="WAITING_ID", help="As `run` and `events` show it.")],
    approve: Annotated[bool, typer.Option("--approve", help="Let the tool run.")] = False,
    deny: Annotated[bool, typer.Option("--deny", help="Do not run the tool, and tell the model so.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Try again, though it may have taken effect.")] = False,
    fail: Annotated[bool, typer.Option("--fail", help="Count it as failed.")] = False,
    result: Annotated[
        str | None, typer.Option("--result", metavar="TEXT", help="Count it as done, and tell the model TEXT.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole run as JSON.")] = False,
) -> None:
    """Approve or deny a tool call, or settle an unknown outcome.

    It then follows the run, and prints and exits as `run` does.
    """
    from threadline_cli.connection import connection
    from threadline_cli.terminal.following import follow

    if sum([approve, deny, retry, fail, result is not None]) != 1:
        raise SetupError("Give exactly one of --approve, --deny, --retry, --fail and --result TEXT.")
    with connection() as client:
        if approve or deny:
            run = client.answer(thread, waiting, approve=approve)
        else:
            run = client.answer(
                thread, waiting, resolve="retry" if retry else "fail" if fail else "result", result=result
            )
        outcome = follow(client, client.watch(thread, run.id), as_json=as_json)
    raise typer.Exit(outcome.code)
