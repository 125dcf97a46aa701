"""`threadline threads`: the threads that were last active."""

from typing import Annotated

import typer

from threadline_cli.commands.arguments import AsJson


def threads(
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="Only those with this in an id, an input or an output.")
    ] = None,
    agent: Annotated[str | None, typer.Option("--agent", metavar="AGENT", help="Only this agent's.")] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's.")] = None,
    limit: Annotated[int, typer.Option("--limit", metavar="N", min=1, max=500, help="The most to list.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List or search threads, the last active first. Children are left out."""
    from threadline.postgres.listings import MAX_SCAN, Filter, list_threads
    from threadline_cli.stores import with_tables
    from threadline_cli.terminal import listings, output

    wanted = Filter(text=text, agent=agent, user=user)
    page = with_tables(lambda tables, tenant: list_threads(tables, tenant, wanted, limit=limit))
    (output.print_json if as_json else listings.print_threads)(page.items)
    if page.next and len(page.items) < limit:
        output.notice(f"Only the latest {MAX_SCAN:,} threads were searched. The console searches them all.")
