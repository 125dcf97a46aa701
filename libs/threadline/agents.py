"""What users declare: agents, and the app that holds them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import msgspec

from threadline.errors import SetupError
from threadline.tools import Tool, tool

_NAME = re.compile(r"\w[\w .-]{0,63}")


@dataclass(frozen=True)
class RunContext:
    """What an instruction function is told."""

    tenant: str
    thread: str
    run: str
    input: Any
    user: str | None
    metadata: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Agent:
    """A model that may call tools until it has an answer."""

    name: str
    instruction: str | Callable[[RunContext], str] = ""
    """The system prompt, or a quick function that gives it before each model call."""
    _: KW_ONLY
    model: str | None = None
    """`provider.model`. By default, `default_model` in threadline.yaml."""
    tools: Sequence[Tool[..., Any] | Callable[..., Any]] = ()
    """A plain function counts as one under a bare `@tool`."""
    servers: Sequence[str] = ()
    """MCP servers, by their names in threadline.yaml."""
    description: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    """For the model, such as `temperature` and `max_tokens`."""
    use_history: bool = True
    """Whether the model sees the thread's earlier runs."""
    max_iterations: int = 50
    """The most model calls in one run."""
    own_tools: dict[str, Tool[..., Any]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise SetupError(f"{self.name!r} cannot name an agent. Use up to 64 letters, digits, spaces and '_-.'.")
        if problem := self._problem():
            raise SetupError(f"Agent {self.name!r}: {problem}")
        tools: dict[str, Tool[..., Any]] = {}
        for each in self.tools:
            made = each if isinstance(each, Tool) else tool(each)
            if tools.setdefault(made.name, made) is not made:
                raise SetupError(f"Agent {self.name!r} has two tools named {made.name!r}. Rename one.")
        object.__setattr__(self, "own_tools", tools)

    def _problem(self) -> str | None:
        if not isinstance(self.instruction, str) and not callable(self.instruction):
            return "instruction must be a string, or a function that returns one."
        if self.model is not None and not isinstance(self.model, str):
            return 'model must be a string, such as "openai.gpt-4.1".'
        if not isinstance(self.tools, list | tuple) or not all(map(callable, self.tools)):
            return "tools must be a list of functions, such as tools=[refund]."
        if not isinstance(self.servers, list | tuple) or not all(isinstance(name, str) for name in self.servers):
            return 'servers must be a list of names, such as servers=["time"].'
        if not isinstance(self.max_iterations, int) or self.max_iterations < 1:
            return "max_iterations must be a whole number, 1 or more."
        try:
            msgspec.json.encode(dict(self.params))
        except (TypeError, ValueError):
            return "params must be a dict of JSON values."
        return None


class App:
    """The agents that are deployed together."""

    def __init__(self, *agents: Agent) -> None:
        self.agents: dict[str, Agent] = {}
        for agent in agents:
            if not isinstance(agent, Agent):
                raise SetupError(f"App takes agents, as in App(support, triage), and was given {type(agent).__name__}.")
            if self.agents.setdefault(agent.name, agent) is not agent:
                raise SetupError(f"The app has two agents named {agent.name!r}. Rename one.")
