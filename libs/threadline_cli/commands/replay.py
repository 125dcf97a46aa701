"""`threadline replay`: today's code against a record."""

import os
from pathlib import Path
from typing import Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.exits import Exit

DEFAULT_LAST = 100
THREADS_FOR_A_JOB = 500
"""Fewer are replayed sooner than another process could load the app."""
MAX_DEFAULT_JOBS = 4
"""About as many as one reader of the log keeps busy."""


def replay(
    source: Annotated[
        str | None, typer.Argument(metavar="THREAD_OR_FILE", help="A thread, or a file from `export`.")
    ] = None,
    agent: Annotated[
        str | None, typer.Option("--agent", metavar="AGENT", help="In place of a thread: this agent's latest.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option("--last", min=1, max=100_000, metavar="N", help=f"How many threads. By default {DEFAULT_LAST}."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", min=1, max=64, metavar="N", help="How many processes. By default 1 below --last 1000."),
    ] = None,
    directory: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="The folder with app.py and threadline.yaml.")
    ] = Path(),
    live_model: Annotated[
        bool, typer.Option("--live-model", help="Ask the real model, which costs money. Tools answer from the record.")
    ] = False,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="With --live-model: in place of every agent's own.")
    ] = None,
    recorded_hooks: Annotated[
        bool, typer.Option("--recorded-hooks", help="Run no plugin, and take what each decided from the record.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each thread.")] = False,
) -> None:
    """Run today's code against a record, with no provider, tool or write.

    Exits 0 if it does the same, and 1 with the first difference if not. With one job, breakpoint() works.
    """
    import uvloop

    from threadline_cli.replaying.session import Wishes, run_replay

    if (source is None) == (agent is None):
        raise SetupError("Name a THREAD or a FILE to replay, or else an agent with --agent.")
    if last is not None and agent is None:
        raise SetupError("--last counts the threads of one agent. Name it with --agent.")
    if model is not None and not live_model:
        raise SetupError("--model needs --live-model, since a plain replay asks no model.")
    if jobs not in (None, 1) and (agent is None or live_model):
        raise SetupError("--jobs shares out the threads of --agent, and does not go with --live-model.")
    last = last or DEFAULT_LAST
    if jobs is None:
        jobs = 1 if live_model else max(1, min(last // THREADS_FOR_A_JOB, os.cpu_count() or 1, MAX_DEFAULT_JOBS))
    wishes = Wishes(source, agent, last, jobs, directory, live_model, model, recorded_hooks, as_json)
    raise typer.Exit(Exit.OK if uvloop.run(run_replay(wishes)) else Exit.FAILED)
