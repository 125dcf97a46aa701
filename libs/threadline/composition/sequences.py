"""One after another."""

from itertools import pairwise
from typing import Any

from threadline.composition.parts import Part, Partlike, as_part, check_fit, gives_of, label_of, takes_of
from threadline.errors import SetupError
from threadline.runnable import Flow
from threadline.workflows.context import WorkflowContext


class _Sequence(Flow[Any, Any]):
    """Its parts join those of a sequence that it is put in, so brackets make no difference."""


def pipeline(*stages: Partlike) -> Flow[Any, Any]:
    """Each is given the output of the one before."""
    parts: list[Part] = []
    for stage in map(as_part, stages):
        parts += stage.parts if isinstance(stage, _Sequence) else [stage]
    if not parts:
        raise SetupError("A pipeline needs at least one agent.")
    for first, second in pairwise(parts):
        check_fit(label_of(first), gives_of(first), label_of(second), takes_of(second))

    async def run(ctx: WorkflowContext, value: Any) -> Any:
        for part in parts:
            value = await ctx.call(part, value)
        return value

    return _Sequence("then", run, parts, input=takes_of(parts[0]).kind, output=gives_of(parts[-1]).kind)
