"""`threadline status`: which services are running."""

import re
import time
from typing import TYPE_CHECKING, Annotated

import typer

from threadline_cli.commands.serve import Service
from threadline_cli.exits import Exit

if TYPE_CHECKING:
    from threadline.presence import Replica

_UNITS = {"d": 86400, "h": 3600, "min": 60}


def status(
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON. A local stack's URLs then include their passwords.")
    ] = False,
    check: Annotated[
        Service | None,
        typer.Option("--check", metavar="SERVICE", help="Only exit 0 if SERVICE is live on this host, else 1."),
    ] = None,
) -> None:
    """Show the stack's addresses and each live replica."""
    import socket

    from threadline.bus.addresses import servers_in
    from threadline.client import locate
    from threadline.presence import replicas
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import notice, print_json

    location = locate()
    live = with_client(lambda client: replicas(client.store, check and check.value))
    if check is not None:
        if not any(replica.name == check and replica.host == socket.gethostname() for replica in live):
            notice(f"No {check} service on this host answered.")
            raise typer.Exit(Exit.FAILED)
        return
    urls = {"nats_url": location.nats_url, "database_url": location.database_url, "gateway_url": location.gateway_url}
    if not as_json or location.pid is None:
        urls = {name: url and _without_credentials(url) for name, url in urls.items()}
        urls["nats_url"] = ",".join(map(_without_credentials, servers_in(location.nats_url)))
    if as_json:
        print_json({**urls, "namespace": location.namespace, "services": live})
    else:
        _print_table(urls, live)


def _without_credentials(url: str) -> str:
    """Errs towards showing less, since a password may hold any character."""
    scheme = re.match(r"[\w+]+://", url)
    if scheme is None and "=" in url:  # Postgres's other form: `host=... password=...`.
        return " ".join(re.findall(r"\b(?:host|port|dbname)=\S+", re.split("password", url)[0]))
    rest = re.split(r"[?&]\w*password=", url[scheme.end() if scheme else 0 :])[0]
    return (scheme[0] if scheme else "") + rest.rpartition("@")[2]


def _print_table(urls: dict[str, str | None], live: list["Replica"]) -> None:
    from rich.table import Table

    from threadline.logs import escape
    from threadline_cli.terminal.output import out

    for label, url in zip(("NATS", "Postgres", "Gateway"), urls.values(), strict=True):
        if url:
            out.print(f"{label:<9} {escape(url)}", soft_wrap=True)
    table = Table("service", "pid", "host", "up", "serves", box=None, pad_edge=False, header_style="dim")
    for service in dict.fromkeys([*Service, *(replica.name for replica in live)]):
        its_replicas = [replica for replica in live if replica.name == service]
        for each in its_replicas:
            table.add_row(*map(escape, [service, str(each.pid), each.host, _age(each.started), ", ".join(each.serves)]))
        if not its_replicas:
            table.add_row(service, "-", "-", "down", style="red")
    out.print()
    out.print(table)


def _age(started: float) -> str:
    seconds = max(0, time.time() - started)
    return next(
        (f"{seconds // size:.0f} {unit}" for unit, size in _UNITS.items() if seconds >= size), f"{seconds:.0f} s"
    )
