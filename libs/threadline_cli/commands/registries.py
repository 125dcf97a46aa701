"""`threadline tools` and `models`: what is registered on the bus."""

from threadline_cli.commands.arguments import AsJson


def tools(as_json: AsJson = False) -> None:
    """List the toolboxes and their tools."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    listed = with_client(lambda client: client.tools())
    (output.print_json if as_json else listings.print_toolboxes)(listed)


def models(as_json: AsJson = False) -> None:
    """List the providers, with their models and aliases."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    listed = with_client(lambda client: client.models())
    (output.print_json if as_json else listings.print_providers)(listed)
