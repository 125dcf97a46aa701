"""`threadline keys`: API keys for the gateway."""

from typing import Annotated

import typer

from threadline.errors import NotFoundError
from threadline_cli.commands.arguments import AsJson

keys = typer.Typer(rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The key's name. Decisions made with it are signed so.")]
Tenant = Annotated[
    str | None, typer.Option("--tenant", metavar="TENANT", help="By default THREADLINE_TENANT, or else `default`.")
]


@keys.callback(invoke_without_command=True)
def by_default(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List, create and revoke API keys for the gateway."""
    if ctx.invoked_subcommand is None:
        list_keys(as_json=as_json)


@keys.command("list")
def list_keys(tenant: Tenant = None, as_json: AsJson = False) -> None:
    """List a tenant's keys."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    (output.print_json if as_json else listings.print_keys)(with_client(lambda client: client.keys(), tenant))


@keys.command()
def create(
    name: Name,
    roles: Annotated[
        list[str], typer.Option("--role", metavar="ROLE", help="run, approve, read or admin. May be repeated.")
    ],
    tenant: Tenant = None,
    days: Annotated[
        float | None, typer.Option("--days", metavar="N", help="When it expires. By default never.")
    ] = None,
) -> None:
    """Make a key, and print it. Only its hash is stored.

    From the first key on, the gateway lets nobody in without one.
    """
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import notice

    wanted = [role.strip() for each in roles for role in each.split(",")]
    print(with_client(lambda client: client.create_key(name, wanted, days=days), tenant), flush=True)
    notice("Keep this key now. It cannot be shown again.", "dim")


@keys.command()
def revoke(name: Name, tenant: Tenant = None) -> None:
    """Make a key useless, and end the streams that were opened with it."""
    from threadline_cli.connection import with_client

    if not with_client(lambda client: client.revoke_key(name), tenant):
        raise NotFoundError(f"There is no key named {name!r}. `threadline keys list` shows a tenant's keys.")
