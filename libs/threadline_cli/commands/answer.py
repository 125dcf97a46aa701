"""`threadline answer`: decide what a run waits for."""

from typing import Annotated, Any

import typer

from threadline.errors import SetupError
from threadline_cli.commands.arguments import RunAsJson
from threadline_cli.signing import By, Reason, signature


def answer(
    thread: Annotated[str, typer.Argument(metavar="THREAD", help="The thread of the run that waits.")],
    waiting: Annotated[str, typer.Argument(metavar="WAITING_ID", help="As `waiting` and `run` show it.")],
    approve: Annotated[
        bool, typer.Option("--approve", help="Let the tool run, or grant the same budget again.")
    ] = False,
    arguments: Annotated[
        str | None, typer.Option("--arguments", metavar="JSON", help="Approve the call with these in place of its own.")
    ] = None,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse a call, a question or a top-up.")] = False,
    text: Annotated[str | None, typer.Option("--text", metavar="TEXT", help="Answer a question.")] = None,
    form: Annotated[
        str | None, typer.Option("--form", metavar="JSON", help="Answer a question that is a form.")
    ] = None,
    tokens: Annotated[int | None, typer.Option("--tokens", metavar="N", help="Add tokens to the budget.")] = None,
    cost: Annotated[float | None, typer.Option("--cost", metavar="USD", help="Add dollars to the budget.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try again, though it may have taken effect.")] = False,
    fail: Annotated[bool, typer.Option("--fail", help="Count it as failed.")] = False,
    result: Annotated[
        str | None, typer.Option("--result", metavar="TEXT", help="Count it as done, and tell the model TEXT.")
    ] = None,
    by: By = None,
    reason: Reason = None,
    as_json: RunAsJson = False,
) -> None:
    """Decide an approval, a question, a top-up or an unknown outcome.

    It then follows the run, and prints and exits as `run` does.
    """
    from threadline.client.answers import Deciding
    from threadline_cli.connection import connection
    from threadline_cli.terminal.following import follow

    choices: list[tuple[bool, Deciding]] = [
        (approve or arguments is not None, {"approve": True, "arguments": _object("--arguments", arguments)}),
        (deny, {"approve": False}),
        (text is not None, {"text": text}),
        (form is not None, {"result": _object("--form", form)}),
        ((tokens, cost) != (None, None), {"tokens": tokens, "cost": cost}),
        (retry, {"resolve": "retry"}),
        (fail, {"resolve": "fail"}),
        (result is not None, {"resolve": "result", "result": result}),
    ]
    chosen = [decision for is_given, decision in choices if is_given]
    if len(chosen) != 1:
        raise SetupError(
            "Give exactly one of --approve, --arguments, --deny, --text, --form, --tokens or --cost, --retry, --fail "
            "and --result. `threadline waiting` shows which fit."
        )
    decision: Deciding = {**chosen[0], **signature(by, reason)}
    with connection() as client:
        run = client.answer(thread, waiting, **decision)
        outcome = follow(client, client.watch(thread, run.id), as_json=as_json, by=by)
    raise typer.Exit(outcome.code)


def _object(flag: str, text: str | None) -> dict[str, Any] | None:
    from threadline_cli.terminal.forms import json_object

    try:
        return None if text is None else json_object(text)
    except ValueError as error:
        raise SetupError(f"{flag}: {error}") from None
