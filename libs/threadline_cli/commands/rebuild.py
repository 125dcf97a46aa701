"""`threadline rebuild`: make the Postgres tables again from the log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.exits import Exit

if TYPE_CHECKING:
    from threadline_projector.rebuild import Progress, Rebuilt

_PHASES = {"building": "Building", "checking": "Checking", "waiting": "Waiting for other transactions to let go of"}


def rebuild(
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="The folder whose app.py has your projections.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="PROJECTION", help="This projection, and no other table.")
    ] = None,
    memory: Annotated[bool, typer.Option("--memory", help="Memories too, which are then embedded again.")] = False,
    discard: Annotated[
        bool, typer.Option("--discard-lost", help="Give up, for good, what Postgres has and the log has lost.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print what was rebuilt as JSON.")] = False,
) -> None:
    """Make the Postgres tables again from the log, while the old ones serve."""
    from threadline.config.app_file import AppFile
    from threadline_cli.stores import app_folder, with_stores
    from threadline_cli.terminal.meter import Meter
    from threadline_cli.terminal.output import notice, print_json, printable
    from threadline_projector.rebuild import rebuild as rebuild_tables

    if only and (memory or discard):
        raise SetupError("--memory and --discard-lost are for the built-in tables, which --only leaves alone.")
    folder = app_folder(directory)
    declared = AppFile(folder).app.projections
    for name in only or ():
        if name not in declared:
            raise SetupError(
                f"The app in {folder} has no projection {name!r}. It has: {', '.join(declared) or 'none'}."
            )
    chosen = [each for name, each in declared.items() if not only or name in only]

    with Meter() as meter:

        def show(progress: "Progress") -> None:
            what = f"{_PHASES[progress.phase]} {_name(progress.projection)}"
            meter.show(what, progress.sequence, progress.end, f"{progress.events:,} events")

        results = with_stores(
            lambda store, url: rebuild_tables(
                store, url, chosen, built_in=not only, memory=memory, discard=discard, report=show
            ),
            folder,
        )
    if as_json:
        print_json({"rebuilt": results})
    for result in results:
        if result.error:
            notice(f"The projection {result.projection!r} was not rebuilt, and keeps its old tables. {result.error}")
        elif not as_json:
            print(printable(_describe(result)))
    if any(result.error for result in results):
        raise typer.Exit(Exit.FAILED)


def _name(projection: str | None) -> str:
    return "the tables" if projection is None else f"the projection {projection!r}"


def _describe(result: "Rebuilt") -> str:
    left_out = f" Commits left out: {result.problems:,}. See the table problems." if result.problems else ""
    return f"Rebuilt {_name(result.projection)} from {result.events:,} events in {result.seconds:.1f} s.{left_out}"
