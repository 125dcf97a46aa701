"""`threadline waiting`: everything that waits for a person."""

from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import SetupError

if TYPE_CHECKING:
    from threadline.client import Client
    from threadline.core.runs import Waiting

PAGE = 1000


def waiting(
    limit: Annotated[int, typer.Option("--limit", metavar="N", min=1, help="The most to list.")] = 1000,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with nothing shortened.")] = False,
) -> None:
    """List what waits for a person, oldest first, and how to answer it."""
    from threadline.client import locate
    from threadline.postgres.tables import Tables
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    if (url := locate().database_url) is None:
        raise SetupError("This list comes from Postgres. Set THREADLINE_DATABASE_URL.")

    async def read(client: "Client") -> "tuple[list[Waiting], bool]":
        async with aclosing(Tables(url, client.store.subjects.namespace, "cli")) as tables:
            await tables.catch_up(client.store)
            items, has_more = await tables.waiting(client.tenant, (0.0, ""), min(limit, PAGE))
            while has_more and len(items) < limit:
                after = (items[-1].since, items[-1].id)
                page, has_more = await tables.waiting(client.tenant, after, min(limit - len(items), PAGE))
                items += page
        return items, has_more

    items, has_more = with_client(read)
    (output.print_json if as_json else listings.print_waiting)(items)
    if has_more:
        output.notice(f"These are the oldest {limit}. For more, raise --limit.")
