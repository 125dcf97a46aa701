"""`threadline show`: where a thread's time and money went, and what it held or sent at any event."""

import math
from typing import Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.commands.arguments import Agents, InFile, Since, Tree, Until


def show(
    source: Annotated[str, typer.Argument(metavar="THREAD_OR_FILE", help="A thread, or a file from `export`.")],
    tree: Tree = False,
    at: Annotated[
        int | None, typer.Option("--at", metavar="N", help="The conversation and the state just after event N.")
    ] = None,
    request: Annotated[
        int | None, typer.Option("--request", metavar="N", help="What the model call at event N was sent.")
    ] = None,
    agents: Agents = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="KIND", help="Only these steps: model, tool, ask, hook...")
    ] = None,
    since: Since = None,
    until: Until = None,
    thread: InFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Draw a thread's runs and steps, with their time, tokens and cost."""
    from threadline.past import spans
    from threadline_cli.connection import with_client
    from threadline_cli.looking import filters, moments, recordings
    from threadline_cli.terminal import output, waterfall

    wanted = filters.Filter.parse(agents or [], types or [], filters.SPAN_KINDS, since, until)
    is_drawn = any((tree, agents, types, since, until))
    if (at is not None) + (request is not None) + is_drawn > 1:
        raise SetupError(
            "--at and --request are each about one event of one thread. Give one, with no --tree or filter."
        )
    if file := recordings.file_named(source, thread):
        found = recordings.from_file(file, thread, tree=tree)
    else:
        found = with_client(lambda client: recordings.from_log(client, source, tree=tree))
    if at is not None:
        moments.show_moment(found[0], at, as_json=as_json)
    elif request is not None:
        moments.show_request(found[0], request, as_json=as_json)
    else:
        runs = spans.pruned(
            spans.spans(found), lambda span: wanted.passes([span.agent], span.kind, span.start, span.end or math.inf)
        )
        output.print_json(runs) if as_json else waterfall.print_waterfall(found[0], runs, is_tree=tree)
