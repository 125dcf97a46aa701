"""`threadline threads`: the threads that were last active."""

from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.commands.arguments import AsJson

if TYPE_CHECKING:
    from threadline.client import Client
    from threadline.postgres.listings import Page, ThreadSummary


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
    from threadline.client import locate
    from threadline.postgres.listings import MAX_SCAN, Filter, list_threads
    from threadline.postgres.tables import Tables
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    if (url := locate().database_url) is None:
        raise SetupError("This list comes from Postgres. Set THREADLINE_DATABASE_URL.")

    async def read(client: "Client") -> "Page[ThreadSummary]":
        async with aclosing(Tables(url, client.store.subjects.namespace, "cli")) as tables:
            await tables.catch_up(client.store)
            return await list_threads(tables, client.tenant, Filter(text=text, agent=agent, user=user), limit=limit)

    page = with_client(read)
    (output.print_json if as_json else listings.print_threads)(page.items)
    if page.next and len(page.items) < limit:
        output.notice(f"Only the latest {MAX_SCAN:,} threads were searched. The console searches them all.")
