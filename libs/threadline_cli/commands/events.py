"""`threadline events`: what has happened on a thread, in a tree of runs, or anywhere."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from threadline.errors import SetupError
from threadline_cli.commands.arguments import Agents, InFile, Since, Tree, Until


class Paced(TyperCommand):
    """Lets `--pace` stand without its value, which typer cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        for index, (word, following) in enumerate(zip(args[:end], [*args[1:], ""], strict=False)):
            if word == "--pace" and not re.fullmatch(r"-?[0-9.]+", following):
                args[index] = "--pace=1"
        return super().parse_args(ctx, args)


def events(
    source: Annotated[
        str | None, typer.Argument(metavar="THREAD_OR_FILE", help="A thread, or a file from `export`.")
    ] = None,
    tree: Tree = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Every thread of the tenant, or of the file. With --follow, from now on.")
    ] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing events as they happen.")] = False,
    agents: Agents = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TYPE", help="Only these: step.failed, run, '*.failed'...")
    ] = None,
    since: Since = None,
    until: Until = None,
    pace: Annotated[
        float | None,
        typer.Option(
            "--pace", metavar="[SPEED]", help="Play them back as far apart as they were, or SPEED times as fast."
        ),
    ] = None,
    thread: InFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event whole, as a line of JSON.")] = False,
) -> None:
    """Print a thread's events, one on each line."""
    import asyncio
    from functools import partial

    from threadline.archive import read_recordings
    from threadline_cli.connection import with_client
    from threadline_cli.looking import filters, pacing, playback, recordings, streams

    wanted = filters.Filter.parse(agents or [], types or [], filters.EVENT_TYPES, since, until)
    paced = None if pace is None else pacing.Pace(pace)
    play = partial(playback.play, wanted=wanted, pace=paced, as_json=as_json, is_mixed=tree or everything)
    if everything and (tree or thread is not None):
        raise SetupError("--all is every thread, so it takes neither --tree nor --thread.")
    if follow and until is not None:
        raise SetupError("--follow has no end, so it takes no --until.")
    if source is None:
        if not everything:
            raise SetupError("Name a THREAD or a FILE, or give --all.")
        past = not follow or since is not None
        with_client(lambda client: play(streams.of_tenant(client, past=past, follow=follow)))
    elif file := recordings.file_named(source, thread):
        if follow:
            raise SetupError(f"{file} is a file, to which nothing more will happen. Try --pace in place of --follow.")
        chosen = read_recordings(file) if everything else recordings.from_file(file, thread, tree=tree)
        asyncio.run(play(streams.of_recordings(chosen)))
    elif everything:
        raise SetupError(f"--all is every thread, and {source!r} is not a file. For its children, give --tree.")
    else:
        read = streams.of_tree if tree else streams.of_thread
        with_client(lambda client: play(read(client, source, follow=follow)))
