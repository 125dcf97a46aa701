"""A sequence of registered agents in which each takes what the one before it gives."""

from collections.abc import Sequence

from threadline.boundaries import Boundary
from threadline.composition.fitting import fits
from threadline.discovery.capabilities import on_offer, satisfies
from threadline.errors import InvalidError, NotFoundError
from threadline.store.registry import AgentInfo

MAX_STAGES = 8

Path = tuple[tuple[str, ...], Boundary]
"""Agents' names, and what the last of them gives."""


def find_pipeline(agents: Sequence[AgentInfo], input: Boundary, output: Boundary, through: Sequence[str]) -> list[str]:
    """One agent for each capability in `through` or, with none, as few as possible. Ties go to the earlier agent."""
    if len(through) > MAX_STAGES:
        raise InvalidError(f"A pipeline may be found through at most {MAX_STAGES} capabilities.")
    if through:
        return _through(agents, input, output, through)
    if not (input.schema and output.schema):
        raise InvalidError("Give the pipeline's input and output types, or the capabilities that it goes through.")
    # One that does not state its types would fit anywhere.
    unused = [agent for agent in agents if agent.input_schema and agent.output_schema]
    paths: list[Path] = [((), input)]
    for _ in range(MAX_STAGES):
        paths = _extended(paths, unused)
        if found := _ending_in(paths, output):
            return found
        reached = {names[-1] for names, _ in paths}
        unused = [agent for agent in unused if agent.name not in reached]
    raise NotFoundError(
        f"No {MAX_STAGES} or fewer agents lead from that input to that output. Only those that state both types count."
    )


def _through(agents: Sequence[AgentInfo], input: Boundary, output: Boundary, through: Sequence[str]) -> list[str]:
    paths: list[Path] = [((), input)]
    for capability in through:
        able = [agent for agent in agents if satisfies(agent, capability)]
        if not able:
            raise NotFoundError(f"No agent has the capability {capability}. {on_offer(agents)}")
        (names, gives), paths = paths[0], _extended(paths, able)
        if not paths:
            given = f"the output of {names[-1]}" if names else "the input"
            why = fits(gives, Boundary(able[0].input_schema))
            raise NotFoundError(f"No agent with {capability} takes {given}. For {able[0].name}, {why}.")
    if found := _ending_in(paths, output):
        return found
    names, gives = paths[0]
    raise NotFoundError(f"No agent with {through[-1]} gives that output. For {names[-1]}, {fits(gives, output)}.")


def _extended(paths: Sequence[Path], agents: Sequence[AgentInfo]) -> list[Path]:
    """At most one for each agent, since what may follow a path depends only on its last."""
    longer: list[Path] = []
    for agent in agents:
        takes = Boundary(agent.input_schema)
        if (names := next((names for names, gives in paths if fits(gives, takes) is None), None)) is not None:
            longer.append(((*names, agent.name), Boundary(agent.output_schema)))
    return longer


def _ending_in(paths: Sequence[Path], output: Boundary) -> list[str] | None:
    return next((list(names) for names, gives in paths if fits(gives, output) is None), None)
