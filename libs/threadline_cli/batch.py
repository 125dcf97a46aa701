"""`threadline run --batch`: a run for each line of a file, and a line of JSON for each run."""

import sys
from collections import Counter
from contextlib import aclosing
from pathlib import Path
from typing import Any, Unpack

import msgspec
from rich import progress

from threadline.boundaries import ANYTHING
from threadline.client import Client
from threadline.client.requests import Asking
from threadline.config.files import decode, mistake
from threadline.errors import ConflictError, InvalidError, SetupError
from threadline.presence import agent_is_up
from threadline_cli.connection import with_client
from threadline_cli.exits import Exit
from threadline_cli.terminal.output import as_json, err, notice, print_json

MAX_FILE_BYTES = 256 * 1024 * 1024

_OTHER_OPTIONS = "This was run before with other options. Give the same ones, or a new --id to run every line again."
_EXITS = {"failed": Exit.FAILED, "cancelled": Exit.CANCELLED, "waiting": Exit.WAITING}
"""The first that any run has is the batch's."""


def run_batch(agent: str, file: Path, text: str, concurrency: int, **asking: Unpack[Asking]) -> Exit:
    if text or asking.get("thread") is not None:
        raise SetupError("With --batch, each line is an input and has its own thread. Leave out TEXT and --thread.")
    if asking.get("id") is None:
        if str(file) == "-" or file.is_fifo():
            raise SetupError("A batch from a pipe needs a name by which to resume it. Give one with --id.")
        asking["id"] = file.name
    inputs, tally = read_inputs(file), Counter[str]()

    async def work(client: Client) -> None:
        if await client.store.registry.knows(agent) and not await agent_is_up(client.store, agent):
            notice(f"Waiting for a worker for the agent {agent}.", "yellow")
        async with aclosing(client.batch(agent, inputs.values(), concurrency=concurrency, **asking)) as runs:
            with _bar() as bar:
                task = bar.add_task("", total=len(inputs))
                for line in inputs:
                    try:
                        run = await anext(runs)
                    except ConflictError:
                        raise mistake(file, line, _OTHER_OPTIONS) from None
                    tally[run.status] += 1
                    _print({"line": line} | msgspec.to_builtins(run))
                    bar.update(task, advance=1, description=_in_words(tally))

    try:
        with_client(work)
    except KeyboardInterrupt:
        notice("The runs that have begun go on. The same command takes up the batch from here.", "yellow")
        return Exit.INTERRUPTED
    notice(f"The batch {asking['id']}: {_in_words(tally)}.")
    if tally["waiting"]:
        notice("Decide what they wait for with `threadline answer`. The same command then gives their outcomes.")
    return next((code for status, code in _EXITS.items() if tally[status]), Exit.OK)


def read_inputs(file: Path) -> dict[int, Any]:
    """By line number. Every line is checked before any is run."""
    try:
        with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise mistake(file, None, f"{error.strerror}. Give a file of JSON Lines.") from None
    if len(data) > MAX_FILE_BYTES:
        raise mistake(file, None, f"It is over the limit of {MAX_FILE_BYTES} bytes. Split it.")
    inputs = {}
    for number, line in enumerate(decode(file, data).split("\n"), 1):
        # Files that were joined have a byte-order mark where each began.
        if line := line.lstrip("\ufeff").strip():
            try:
                inputs[number] = ANYTHING.dump("input", msgspec.json.decode(line))
            except (msgspec.DecodeError, InvalidError, RecursionError) as error:
                advice = 'Each line is one JSON value, such as "some text" or {"order": 17}. Nothing was run.'
                raise mistake(file, number, f"{str(error).rstrip('.')}. {advice}") from None
    if not inputs:
        raise mistake(file, None, "It has no inputs. Write one JSON value on each line.")
    return inputs


def _bar() -> progress.Progress:
    words = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(), words)
    return progress.Progress(
        *columns, console=err, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    )


def _print(result: dict[str, Any]) -> None:
    if sys.stdout.isatty() and sys.stderr.isatty():
        err.print(as_json(result), soft_wrap=True)  # The bar's own console keeps it above the bar.
    else:
        print_json(result)


def _in_words(tally: Counter[str]) -> str:
    return ", ".join(f"{count} {status}" for status, count in sorted(tally.items()))
