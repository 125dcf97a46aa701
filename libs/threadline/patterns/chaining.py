"""A chain: one agent after another."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from threadline.composition.parts import Partlike, gives_of, label_of, takes_of
from threadline.patterns import wording
from threadline.patterns.pattern import Arrow, Known, Pattern, members, unfit_for, unfit_for_text
from threadline.workflows.context import WorkflowContext


def chain(sequence: Sequence[Partlike], *, cumulative: bool = False, transcript: bool = False) -> Pattern[Any, Any]:
    """Each is given the output of the one before or, if `cumulative`, the request and every output so far as text.

    The output is the last one's or, with `transcript`, the request and every output as text.
    """
    agents = members("chain", "sequence", sequence)

    async def run(ctx: WorkflowContext, request: Any) -> Any:
        output, answers = request, list[tuple[str, Any]]()
        for agent in agents:
            output = await ctx.call(agent, wording.so_far(request, answers) if cumulative and answers else output)
            answers.append((label_of(agent), output))
        return wording.so_far(request, answers) if transcript else output

    def misfits(known: Known) -> Iterable[str | None]:
        for source, target in pairwise(agents):
            yield unfit_for_text(target, known) if cumulative else unfit_for(source, target, known)

    arrows = (Arrow(*ends) for ends in pairwise([None, *range(len(agents)), None]))
    output = str if transcript else gives_of(agents[-1]).kind
    return Pattern("chain", run, agents, arrows, misfits, input=takes_of(agents[0]).kind, output=output)
