"""`threadline export`, `import` and `restore`."""

import shlex
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import SetupError

if TYPE_CHECKING:
    from threadline.archive.receipts import Imported
    from threadline.client import Client

MAX_LISTED = 20

AsJson = Annotated[bool, typer.Option("--json", help="Print what was done as JSON.")]


def export(
    thread: Annotated[str | None, typer.Argument(metavar="[THREAD]", help="It comes with its children.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every thread, memory, agent and schedule.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="In place of standard output.")
    ] = None,
) -> None:
    """Write a thread, or everything, as JSON Lines."""
    from threadline.archive.files import replacing
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import printable

    if everything == (thread is not None):
        raise SetupError("Name one thread, or pass --all.")
    is_piped = output is None or str(output) == "-"
    is_seen = is_piped and sys.stdout.isatty()

    async def write(client: "Client") -> int:
        damaged = 0
        with nullcontext(sys.stdout.buffer) if output is None or is_piped else replacing(output) as file:
            async for line in client.export_all() if thread is None else client.export(thread):
                damaged += line.startswith(b'{"type":"unreadable"')
                file.write(printable(line.decode(errors="replace")).encode() if is_seen else line)
            file.flush()
        return damaged

    if damaged := with_client(write):
        print(
            f'Messages that are damaged in the log: {damaged}. Their lines are of type "unreadable".', file=sys.stderr
        )


def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="What `export` wrote, or - for standard input.")],
    skip_conflicts: Annotated[
        bool, typer.Option("--skip-conflicts", help="Leave out what differs here or was erased, and take the rest.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring in an export. It starts no work.

    The whole file is checked first, and importing it again changes nothing.
    """
    from threadline.archive.files import opened, seekable
    from threadline.archive.importing import import_archive
    from threadline_cli.connection import with_client

    name = "Standard input" if file == "-" else file
    with nullcontext(sys.stdin.buffer) if file == "-" else opened(file) as given, seekable(given) as source:
        receipt = with_client(lambda client: import_archive(client.store, source, name, skip_conflicts=skip_conflicts))
    _report("Imported", receipt, as_json)


def restore(
    set_aside: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write what cannot come back to this file, and restore the rest."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Recreate a lost log from Postgres.

    Runs that had not ended wait to be resumed. If the log is whole, nothing changes.
    """
    from threadline.archive import restoring
    from threadline.client.connecting import locate
    from threadline_cli.connection import with_client

    if (url := locate().database_url) is None:
        raise SetupError("Set THREADLINE_DATABASE_URL to the Postgres that holds the copy.")
    receipt = with_client(lambda client: restoring.restore(client.store, url, set_aside=set_aside))
    _report("Restored", receipt, as_json)
    if receipt.threads:
        print("If the app has projections of its own, run `threadline rebuild` now.", file=sys.stderr)


def _report(verb: str, receipt: "Imported", as_json: bool) -> None:
    from threadline_cli.connection import own_tenant
    from threadline_cli.terminal.output import print_json, printable, quantity

    def resuming(command: str, tenant: str, *names: str) -> str:
        words = shlex.join(["--"] * any(name.startswith("-") for name in names) + list(names))
        setting = "" if tenant == own_tenant() else f"THREADLINE_TENANT={shlex.quote(tenant)} "
        return f"{setting}threadline {command} {words}"

    if as_json:
        print_json(receipt)
        return
    counts = f"{quantity(receipt.threads, 'thread')} and {quantity(receipt.journals, 'journal')}"
    print(f"{verb} {counts}." + (f" Here already: {receipt.unchanged}." if receipt.unchanged else ""))
    sections = {
        "Left out": [each.reason for each in receipt.left_out],
        "Kept as they are here": [f"{each.kind}: {each.name}" for each in receipt.kept],
        "These runs are paused. To go on": [
            resuming("resume", each.tenant, each.thread, each.run) for each in receipt.paused
        ],
        "These schedules are paused. To go on": [
            resuming("schedules resume", each.tenant, each.name) for each in receipt.paused_schedules
        ],
    }
    for heading, rows in sections.items():
        if rows:
            more = [f"and {len(rows) - MAX_LISTED} more"] * (len(rows) > MAX_LISTED)
            print(printable("\n  ".join([f"{heading}:", *rows[:MAX_LISTED], *more])))
