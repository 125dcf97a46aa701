"""`threadline dev`: the whole stack on this machine, until it is told to stop."""

import contextlib
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from threadline_cli.commands.arguments import Directory


def dev(
    directory: Directory = Path(),
    port: Annotated[
        int | None, typer.Option(metavar="N", help="The gateway's port, by default 8700. 0 takes a free one.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the servers keep their data, by default DIR/.threadline.")
    ] = None,
    reload: Annotated[bool, typer.Option(help="Restart the services when the app's files change.")] = True,
) -> None:
    """Run NATS, Postgres and every service for the app in DIR."""
    from threadline_cli.stack.supervisor import LocalStack, print_line

    # All of these unwind the stack as Ctrl-C does. SIGHUP is left alone where nohup has turned it off.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)

    with contextlib.suppress(KeyboardInterrupt), LocalStack(directory, data=data, port=port, reload=reload) as stack:
        print(f"Threadline is ready at {stack.gateway_url}. Ctrl-C stops it.", flush=True)
        try:
            threading.Event().wait()
        finally:
            print_line("stack", "Stopping once the work in hand is done. Ctrl-C again stops at once.")
