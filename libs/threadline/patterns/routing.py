"""A router: a model chooses the one agent that gets the request."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from threadline.composition.parts import Partlike
from threadline.patterns import wording
from threadline.patterns.deciding import by_name, check_choice, decide, roster, with_roster
from threadline.patterns.pattern import Arrow, Pattern, check_bound
from threadline.workflows.context import WorkflowContext

_INSTRUCTION = "You send each request to the one agent that suits it best."
_ANSWER = 'Choose its agent. Answer with nothing but JSON: {"reason": "why", "agent": "its exact name"}'


class Route(BaseModel):
    reason: str = ""
    agent: str


def router(
    agents: Sequence[Partlike], *, instruction: str = "", model: str | None = None, max_repairs: int = 2
) -> Pattern[Any, Any]:
    """The model chooses by the agents' descriptions. The agent is given the request as it came."""
    named = by_name("router", agents)
    check_bound("router", "max_repairs", max_repairs)

    async def run(ctx: WorkflowContext, request: Any) -> Any:
        choices = await roster(ctx, named)
        route = await decide(
            ctx,
            "route",
            f"{wording.tagged('request', request)}\n\n{_ANSWER}",
            Route,
            lambda route: check_choice(route.agent, choices),
            instruction=with_roster(instruction or _INSTRUCTION, choices),
            model=model,
            repairs=max_repairs,
        )
        await ctx.status("route", route.agent)
        return await ctx.call(named[route.agent], request)

    arrows = [Arrow(None, "route")]
    arrows += [Arrow(*ends) for index in range(len(named)) for ends in (("route", index), (index, None))]
    return Pattern("router", run, [*named.values()], arrows, lambda known: (), needs_model=model is None)
