"""The keys of an agent's section that bring in other agents."""

from typing import Any, Literal

from pydantic import Field, field_validator

from threadline.config.section import Section
from threadline.config.values import JsonValue, Names

MAX_ROUNDS = 100
"""The most that a pattern's own bound on its steps, refinements or repairs may be."""

PATTERN_KEYS = {
    "chain": ("sequence", "cumulative", "transcript"),
    "parallel": ("fan_out", "fan_in", "include_request", "transcript"),
    "router": ("agents", "instruction", "max_repairs"),
    "orchestrator": ("agents", "plan_type", "plan_iterations", "instruction", "max_repairs"),
    "evaluator_optimizer": (
        *("generator", "evaluator", "min_rating", "max_refinements", "refinement_instruction", "max_repairs"),
    ),
    "graph": ("nodes", "connections", "result"),
}
"""For each `type`, the arguments of the function of that name in `threadline.patterns`."""


class ConditionConfig(Section):
    """Tests of a node's output, all of which must hold. Text is compared without its case and its outer spaces."""

    field: str = ""
    """The part of the output to test, such as `order.total`. By default, all of it."""
    equals: JsonValue = None
    not_equals: JsonValue = None
    one_of: list[JsonValue] | None = None
    contains: JsonValue = None
    """Text within a text, or an item of a list."""
    above: float | None = None
    below: float | None = None
    at_least: float | None = None
    at_most: float | None = None


class ConnectionConfig(Section):
    """Gives one node's output to another."""

    source: str = Field(alias="from")
    target: str = Field(alias="to")
    when: ConditionConfig | None = None
    otherwise: bool = False
    """Whether it is taken only if no `when` from the same node holds."""

    model_config = Section.model_config | {"serialize_by_alias": True}


class TeamKeys(Section):
    type: Literal["agent", "chain", "parallel", "router", "orchestrator", "evaluator_optimizer", "graph"] = "agent"
    """A model agent, or a pattern of other agents."""
    agents: Names = []
    """Those that its model may call as tools, route to, or give tasks."""
    handoffs: Names = []
    """Model agents of this project to which its model may hand the thread."""
    sequence: Names = []
    """A chain's agents, in order."""
    cumulative: bool = False
    """Whether each agent of a chain is given the request and every output so far."""
    fan_out: Names = []
    """The agents that `parallel` runs at once."""
    fan_in: str | None = None
    """The agent that is given their outputs. With none, the output is the list of them."""
    include_request: bool = True
    """Whether `fan_in` is given the request too."""
    transcript: bool = False
    """Whether the output of a chain, or of `parallel` with no `fan_in`, is the request and every output as text."""
    plan_type: Literal["full", "iterative"] = "full"
    """Whether an orchestrator plans everything first, or a step at a time."""
    plan_iterations: int = Field(default=5, ge=1, le=MAX_ROUNDS)
    """The most steps of an iterative plan."""
    generator: str | None = None
    """The agent that drafts."""
    evaluator: str | None = None
    """The agent that rates each draft."""
    min_rating: Literal["POOR", "FAIR", "GOOD", "EXCELLENT"] = "GOOD"
    """The rating at which a draft is good enough."""
    max_refinements: int = Field(default=3, ge=0, le=MAX_ROUNDS)
    """The most drafts after the first."""
    refinement_instruction: str = ""
    """What the generator is told to do with the feedback."""
    nodes: dict[str, str] = {}
    """A graph's agents: a list of them, or each under the name of its node."""
    connections: list[ConnectionConfig] = []
    result: Names = []
    """The nodes of which the first that ran gives the graph's output."""

    @field_validator("type", "plan_type", mode="before")
    @classmethod
    def _in_lower_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("min_rating", mode="before")
    @classmethod
    def _in_upper_case(cls, value: Any) -> Any:
        return value.strip().upper() if isinstance(value, str) else value

    @field_validator("nodes", mode="before", json_schema_input_type=dict[str, str] | list[str])
    @classmethod
    def _named_for_their_agents(cls, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        if not all(isinstance(name, str) for name in value) or len(set(value)) < len(value):
            raise ValueError("must list each agent's name once, or else have a `node: agent` line for each")
        return dict(zip(value, value, strict=True))
