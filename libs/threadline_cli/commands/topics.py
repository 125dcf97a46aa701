"""`threadline topics`: publish, broadcast and subscribe."""

from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import NotFoundError
from threadline_cli.commands.arguments import AgentName, AsJson, Id, Input, User
from threadline_cli.exits import Exit

if TYPE_CHECKING:
    from threadline.core.runs import Run

topics = typer.Typer(rich_markup_mode=None)

Topic = Annotated[str, typer.Argument(metavar="TOPIC", help="The topic's name.")]
Wait = Annotated[bool, typer.Option("--wait", help="Print how each run ended. Exits 1 if any failed.")]


@topics.callback(invoke_without_command=True)
def list_subscriptions(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the subscriptions, change them, or publish."""
    if ctx.invoked_subcommand is None:
        from threadline_cli.connection import with_client
        from threadline_cli.terminal import listings, output

        listed = with_client(lambda client: client.subscriptions())
        (output.print_json if as_json else listings.print_subscriptions)(listed)


@topics.command()
def publish(
    topic: Topic, text: Input, id: Id = None, user: User = None, wait: Wait = False, as_json: AsJson = False
) -> None:
    """Start a run of each subscriber."""
    from threadline_cli.connection import with_client

    run = with_client(lambda client: client.publish(topic, text, id=id, user=user, wait=None if wait else 0))
    _report(run, wait, as_json)


@topics.command()
def broadcast(
    capability: Annotated[str, typer.Argument(metavar="CAPABILITY", help="Such as nlp.summarization.")],
    text: Input,
    id: Id = None,
    user: User = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Start a run of each agent with a capability."""
    from threadline_cli.connection import with_client

    run = with_client(lambda client: client.broadcast(capability, text, id=id, user=user, wait=None if wait else 0))
    _report(run, wait, as_json)


@topics.command()
def subscribe(topic: Topic, agent: AgentName) -> None:
    """Give an agent what is published from now on."""
    from threadline_cli.connection import with_client

    with_client(lambda client: client.subscribe(topic, agent))


@topics.command()
def unsubscribe(topic: Topic, agent: AgentName) -> None:
    """End a subscription. Exits with 1 if there is none."""
    from threadline_cli.connection import with_client

    if not with_client(lambda client: client.unsubscribe(topic, agent)):
        raise NotFoundError(f"{agent!r} is not subscribed to {topic}. `threadline topics` lists who is.")


def _report(run: "Run", has_waited: bool, as_json: bool) -> None:
    from threadline.core.values import as_text
    from threadline_cli.terminal.output import notice, print_json, print_started, printable

    if not has_waited:
        print_started(run, as_json)
        return
    receipts = run.output or []
    if as_json:
        print_json(run)
    elif run.status != "completed":
        notice(run.error.message if run.error else f"It is {run.status}. See `threadline events {run.thread}`.")
    elif not receipts:
        notice("No agent is subscribed.")
    else:
        for each in receipts:
            said = f"failed: {each['error']['message']}" if each["error"] else as_text(each["output"])
            print(printable(f"{each['agent']}: {said}"))
    if run.status != "completed" or any(each["error"] for each in receipts):
        raise typer.Exit({"waiting": Exit.WAITING, "cancelled": Exit.CANCELLED}.get(run.status, Exit.FAILED))
