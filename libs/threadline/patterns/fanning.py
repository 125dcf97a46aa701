"""Parallel: the same request to several agents at once, and their answers to one more."""

from collections.abc import Iterable, Sequence
from typing import Any

from threadline.composition.parts import Partlike, as_part, gives_of, label_of
from threadline.errors import SetupError
from threadline.patterns import wording
from threadline.patterns.pattern import Arrow, Known, Pattern, members, unfit_for_text
from threadline.workflows.context import WorkflowContext


def parallel(
    fan_out: Sequence[Partlike],
    *,
    fan_in: Partlike | None = None,
    include_request: bool = True,
    transcript: bool = False,
) -> Pattern[Any, Any]:
    """`fan_in` is given every output as text. With none, the output is their list or, with `transcript`, that text."""
    agents = members("parallel", "fan_out", fan_out)
    if transcript and fan_in is not None:
        raise SetupError("parallel: the output is either that of fan_in or a transcript. Leave one out.")
    last = () if fan_in is None else (as_part(fan_in),)

    async def run(ctx: WorkflowContext, request: Any) -> Any:
        outputs = await ctx.gather(*(ctx.call(agent, request) for agent in agents))
        if not last and not transcript:
            return list(outputs)
        answers = zip(map(label_of, agents), outputs, strict=True)
        text = wording.so_far(request, answers) if include_request else wording.responses(answers)
        return await ctx.call(last[0], text) if last else text

    def misfits(known: Known) -> Iterable[str | None]:
        return (unfit_for_text(agent, known) for agent in last)

    end = len(agents) if last else None
    arrows = [Arrow(*ends) for index in range(len(agents)) for ends in ((None, index), (index, end))]
    arrows += [Arrow(end, None)] * len(last)
    output = gives_of(last[0]).kind if last else str if transcript else list[Any]
    return Pattern("parallel", run, agents + last, arrows, misfits, output=output)
