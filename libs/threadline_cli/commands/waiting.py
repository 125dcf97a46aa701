"""`threadline waiting`: everything that waits for a person."""

from typing import Annotated

import typer

from threadline_cli.commands.arguments import AsJson

PAGE = 1000


def waiting(
    limit: Annotated[int, typer.Option("--limit", metavar="N", min=1, help="The most to list.")] = 1000,
    as_json: AsJson = False,
) -> None:
    """List what waits for a person, oldest first, and how to answer it."""
    from threadline.core.runs import Waiting
    from threadline.postgres.tables import Tables
    from threadline_cli.stores import with_tables
    from threadline_cli.terminal import listings, output

    async def read(tables: Tables, tenant: str) -> tuple[list[Waiting], bool]:
        items, has_more = await tables.waiting(tenant, (0.0, ""), min(limit, PAGE))
        while has_more and len(items) < limit:
            after = (items[-1].since, items[-1].id)
            page, has_more = await tables.waiting(tenant, after, min(limit - len(items), PAGE))
            items += page
        return items, has_more

    items, has_more = with_tables(read)
    (output.print_json if as_json else listings.print_waiting)(items)
    if has_more:
        output.notice(f"These are the oldest {limit}. For more, raise --limit.")
