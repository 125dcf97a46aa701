"""`threadline verify`: compare the log with Postgres, and find stranded threads."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from threadline_cli.exits import Exit

if TYPE_CHECKING:
    from threadline_projector.verify import Verification

MAX_SHOWN = 20
"""Findings of each kind."""

_ADVICE = {
    ("extra_commit", "extra_blob"): "The log has lost something: see `threadline restore`.",
    ("missing_commit", "differing_commit", "missing_blob", "differing_blob"): "`threadline rebuild` mends Postgres.",
    ("stranded", "lost_timer", "lost_letter"): "`threadline verify --wake` lets those threads go on.",
}


def verify(
    wake: Annotated[bool, typer.Option("--wake", help="Send each stranded thread what it waits for.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Compare the log with Postgres, and find threads that nothing will wake."""
    from threadline.logs import escape
    from threadline_cli.stores import with_stores
    from threadline_cli.terminal.meter import Meter
    from threadline_cli.terminal.output import print_json
    from threadline_projector.verify import verify as verify_stores

    with Meter() as meter:
        result = with_stores(
            lambda store, url: verify_stores(store, url, wake=wake, report=lambda *at: meter.show("Comparing", *at))
        )
    print_json(result) if as_json else print("\n".join(map(escape, _describe(result))))
    if not result.is_sound:
        raise typer.Exit(Exit.FAILED)


def _describe(result: "Verification") -> Iterator[str]:
    for kind, count in result.counts.items():
        for each in [each for each in result.findings if each.kind == kind][:MAX_SHOWN]:
            thread = "" if each.thread is None else f" {each.tenant}/{each.thread}"
            sequence = "" if each.sequence is None else f" at {each.sequence}"
            yield f"{kind}{thread}{sequence}: {each.detail}{' Woken.' if each.woken else ''}"
        if count > MAX_SHOWN:
            yield f"{kind}: and {count - MAX_SHOWN:,} more."
    behind = f" Not yet copied: {result.behind:,}." if result.behind else ""
    yield (
        f"Commits: {result.commits:,}. Pieces of blobs: {result.blob_pieces:,}. "
        f"Unfinished threads: {result.unfinished_threads:,}.{behind}"
    )
    woken = f", woken: {result.woken:,}" if result.woken else ""
    yield f"Findings: {sum(result.counts.values()):,}{woken}." if result.counts else "Nothing is amiss."
    unmended = {each.kind for each in result.findings if not each.woken}
    yield from (advice for kinds, advice in _ADVICE.items() if unmended.intersection(kinds))
