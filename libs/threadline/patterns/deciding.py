"""Having a model decide something for a pattern: which agents it may choose from, and what if it chooses badly."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from threadline.agents import AGENTS_PLACEHOLDER, listed_agents
from threadline.composition.parts import Part, Partlike, label_of
from threadline.errors import SetupError
from threadline.failures import ProcessingError
from threadline.patterns.pattern import members
from threadline.tasks import persist
from threadline.workflows.context import WorkflowContext

T = TypeVar("T")


def by_name(pattern: str, agents: Sequence[Partlike]) -> dict[str, Part]:
    named: dict[str, Part] = {}
    for agent in members(pattern, "agents", agents):
        if label_of(agent) in named:
            raise SetupError(f"{pattern}: two of its agents are called {label_of(agent)!r}. Each needs its own name.")
        named[label_of(agent)] = agent
    return named


async def roster(ctx: WorkflowContext, agents: Mapping[str, Part]) -> dict[str, str]:
    """Each name with its description. It is recorded, so that a replay judges the model's choices as they were."""

    async def describe_agents() -> dict[str, str]:
        registered = {}
        if any(isinstance(agent, str) for agent in agents.values()):
            infos = await persist(lambda: ctx.client.store.registry.agents(ctx.tenant))  # Until the step's timeout.
            registered = {info.name: info.description for info in infos}
        return {name: getattr(agent, "description", registered.get(name, "")) for name, agent in agents.items()}

    return await ctx.step(describe_agents, read_only=True)


def with_roster(instruction: str, roster: Mapping[str, str]) -> str:
    if AGENTS_PLACEHOLDER not in instruction:
        instruction += f"\n\nThe agents are:\n{AGENTS_PLACEHOLDER}"
    return instruction.replace(AGENTS_PLACEHOLDER, listed_agents(roster))


def check_choice(name: str, roster: Mapping[str, str]) -> None:
    if name not in roster:
        raise ValueError(f"There is no agent {name[:100]!r}. The agents are: {', '.join(roster)}.")


async def decide(
    ctx: WorkflowContext,
    what: str,
    prompt: str,
    output: type[T],
    check: Callable[[T], object] | None,
    *,
    instruction: str,
    model: str | None,
    repairs: int,
) -> T:
    try:
        return await ctx.model(
            prompt, output=output, check=check, instruction=instruction, model=model, repairs=repairs
        )
    except ProcessingError as error:
        if error.code != "invalid_output":
            raise
        tries = "one try" if repairs == 0 else f"{repairs + 1} tries"
        message = f"The model gave no valid {what} in {tries}. Its last one: {error}"
        raise ProcessingError(message, code=error.code, retryable=error.retryable) from None
