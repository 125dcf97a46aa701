"""`threadline run`: one input, one answer."""

import mimetypes
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from threadline.errors import SetupError, TooLargeError
from threadline_cli.commands.arguments import AgentName, RunAsJson
from threadline_cli.exits import Exit


def run(
    agent: AgentName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to say to it. - reads standard input.")] = "",
    thread: Annotated[
        str | None, typer.Option("--thread", metavar="THREAD", help="The thread to continue, or a new one's name.")
    ] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Names the run. A repeat then gives the same run.")
    ] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Whom the run is for.")] = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help="In place of the agent's own.")] = None,
    attach: Annotated[
        list[Path] | None,
        typer.Option(
            "--attach", metavar="FILE", exists=True, dir_okay=False, help="An image or a document. May be repeated."
        ),
    ] = None,
    batch: Annotated[
        Path | None, typer.Option("--batch", metavar="FILE", help="In place of TEXT: a run for each line of JSON.")
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Runs of a batch at once.")] = 16,
    on_busy: Annotated[
        Literal["queue", "steer", "interrupt", "reject"] | None,
        typer.Option("--on-busy", help="If the thread is busy. By default, as the agent says."),
    ] = None,
    budget_tokens: Annotated[
        int | None, typer.Option("--budget-tokens", metavar="N", help="The most tokens to spend.")
    ] = None,
    budget_cost: Annotated[
        float | None, typer.Option("--budget-cost", metavar="USD", help="The most dollars to spend.")
    ] = None,
    on_exhausted: Annotated[
        Literal["fail", "wait"] | None,
        typer.Option("--on-exhausted", help="When that budget runs out: fail (the default), or wait for a top-up."),
    ] = None,
    timeout: Annotated[
        float | None, typer.Option("--timeout", metavar="SECONDS", help="Fail the run this long after it starts.")
    ] = None,
    as_json: RunAsJson = False,
) -> None:
    """Send TEXT to an agent and print its answer.

    Exits 0 if the run completed, 1 if it failed, 3 if it waits for a person, and 4 if it was cancelled.
    Ctrl-C cancels the run.
    """
    from threadline.client.requests import Asking
    from threadline.core.spending import Budget
    from threadline_cli.connection import connection
    from threadline_cli.terminal.following import follow, on_a_terminal
    from threadline_cli.terminal.output import notice

    budget = None
    if (budget_tokens, budget_cost, on_exhausted) != (None, None, None):
        try:
            budget = Budget(budget_tokens, budget_cost, on_exhausted or "fail")
        except ValueError as error:
            raise SetupError(f"{error}. See --budget-tokens and --budget-cost.") from None
    if unnamed := [file for file in attach or () if mimetypes.guess_type(file)[0] is None]:
        raise SetupError(f"The type of {unnamed[0]} does not show in its name. Give it an ending such as .png or .txt.")
    asking = Asking(thread=thread, id=id, user=user, model=model, attachments=attach or ())
    asking |= Asking(on_busy=on_busy, budget=budget, timeout=timeout)
    if batch is not None:
        from threadline_cli.batch import run_batch

        raise typer.Exit(run_batch(agent, batch, text, concurrency, **asking))
    if text == "-":
        text = _standard_input()
    if not text.strip():
        raise SetupError("There is nothing to send. Give some TEXT, or - with text on standard input.")
    with connection() as client:
        code, ran = follow(client, client.stream(agent, text, **asking), as_json=as_json)
    if code == Exit.OK and ran and thread is None and on_a_terminal() and not as_json:
        notice(f"To continue, add --thread {ran.thread}", "dim")
    raise typer.Exit(code)


def _standard_input() -> str:
    from threadline.config.files import decode
    from threadline.core.values import MAX_VALUE_BYTES

    data = sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    if len(data) > MAX_VALUE_BYTES:
        raise TooLargeError(f"Standard input is over the limit of {MAX_VALUE_BYTES} bytes. Send less.")
    return decode(Path("Standard input"), data).removesuffix("\n")
