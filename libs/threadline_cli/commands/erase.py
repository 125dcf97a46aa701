"""`threadline erase`: remove a thread, a user or a tenant from every store."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.exits import Exit

if TYPE_CHECKING:
    from threadline.erasure.receipts import Receipt

MAX_THREADS_SHOWN = 20


def erase(
    thread: Annotated[str | None, typer.Argument(metavar="[THREAD]", help="With its children and forks.")] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="All that is this user's.")] = None,
    tenant: Annotated[
        str | None,
        typer.Option("--tenant", metavar="TENANT", help="Alone, the whole tenant. Else whose thread or user it is."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the receipt as JSON.")] = False,
) -> None:
    """Erase a thread, a user or a tenant from every store, for good."""
    from threadline.client.connecting import locate
    from threadline_cli.connection import connection
    from threadline_cli.terminal.output import notice, print_json, printable

    if (thread is not None and user is not None) or (thread, user, tenant) == (None, None, None):
        raise SetupError("Name one thing to erase: THREAD, --user USER or --tenant TENANT.")
    whole, url = tenant if thread is None and user is None else None, locate().database_url
    with connection(tenant=tenant) as client:
        if not yes:
            notice(_describe(client.erase(thread, user=user, tenant=whole, preview=True, database_url=url)))
            if not sys.stdin.isatty():
                raise SetupError("Nothing was erased, since there is no terminal to ask on. Add --yes.")
            if not typer.confirm("This cannot be undone. Erase it?", err=True):
                notice("Nothing was erased.")
                raise typer.Exit(Exit.FAILED)
        receipt = client.erase(thread, user=user, tenant=whole, database_url=url)
    print_json(receipt) if as_json else print(printable(_describe(receipt)))
    if receipt.remaining:
        notice("\n".join([*receipt.remaining, "It is not finished. Run the same command again."]))
        raise typer.Exit(Exit.UNAVAILABLE)


def _describe(receipt: "Receipt") -> str:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} {count}" for name, count in counts.items()) or "nothing"

    target, threads = receipt.target, receipt.threads
    if not (threads or receipt.nats or receipt.postgres or receipt.remaining):
        return "\n".join([f"Found nothing of the {target.kind} {target.name!r}.", *receipt.notes])
    verb = "This would erase" if receipt.is_preview else "Began to erase" if receipt.remaining else "Erased"
    more = f" and {len(threads) - MAX_THREADS_SHOWN} more" if len(threads) > MAX_THREADS_SHOWN else ""
    lines = [
        f"{verb} the {target.kind} {target.name!r}.",
        f"  Threads   {', '.join(threads[:MAX_THREADS_SHOWN]) or 'none'}{more}",
        f"  NATS      {listed(receipt.nats)}",
        f"  Postgres  {'not confirmed' if receipt.remaining else listed(receipt.postgres)}",
    ]
    return "\n".join([*lines, *receipt.notes])
