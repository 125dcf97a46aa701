"""A model agent, as users declare it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, get_args

import msgspec

from threadline.boundaries import Boundary
from threadline.core.catalogue import Catalogue, own_toolbox
from threadline.core.commands import check_seconds
from threadline.core.loop.compaction import Compaction
from threadline.core.options import Policy
from threadline.core.spending import Budget
from threadline.discovery.labels import check_declared_name, check_labels
from threadline.errors import InvalidError, SetupError
from threadline.memory.options import Memory
from threadline.outputs import schema_of
from threadline.plugins import Guardrail, Permissions, Plugin, ToolRequest
from threadline.plugins.base import check_hooks
from threadline.plugins.guardrails import QuestionGuard
from threadline.plugins.instructions import ContextProvider, Instruction, Writer
from threadline.plugins.offers import Chooser, OfferTool, When
from threadline.plugins.stopping import Condition, Judge, Stopping, as_condition
from threadline.plugins.wording import OnError, Worder
from threadline.resources import Openers, check_openers
from threadline.runnable import I, O, Runnable
from threadline.state import StateType
from threadline.store.schedules import Schedule
from threadline.toolboxes import Toolbox, tools_by_name
from threadline.tools import Tool

AGENTS_PLACEHOLDER = "{{agents}}"
"""In the instruction of a supervisor, a router or an orchestrator, it stands for the list of its agents."""


def listed_agents(descriptions: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {' '.join(text.split())}".removesuffix(": ") for name, text in descriptions.items())


@dataclass(frozen=True, eq=False)
class Agent(Runnable[I, O]):
    """A model that may call tools until it has an answer."""

    name: str
    instruction: str | Writer = ""
    """The system prompt, or a function of a `RunContext` that gives it before each model call."""
    _: KW_ONLY
    model: str | Sequence[str] | None = None
    """`provider.model` or an alias, or a list of them to try in turn. By default, the config's `default_model`."""
    tools: Sequence[Tool[..., Any] | Callable[..., Any]] = ()
    """A plain function counts as one under a bare `@tool`."""
    servers: Sequence[str] = ()
    """MCP servers, by their names in threadline.yaml."""
    toolboxes: Sequence[Toolbox | str] = ()
    """Shared tools. A name alone is a toolbox that another deployment serves."""
    tool_filter: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a server or toolbox, the only tools of it to offer. `*` matches any text."""
    skills: Sequence[str | Path] = ()
    """Folders to look in for `SKILL.md`, relative to the app's."""
    input: type[I] | Mapping[str, Any] | None = None
    """The type of what it is given, as for `output`. By default anything, which the model reads as text or JSON."""
    output: type[O] | Mapping[str, Any] | None = None
    """The type of the answer: a pydantic model, another type that pydantic knows, or a JSON Schema."""
    max_repairs: int = 2
    """How often the model may mend an answer that does not fit `output`."""
    description: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    """For the model, such as `temperature` and `max_tokens`."""
    use_history: bool = True
    """Whether the model sees the thread's earlier runs."""
    max_iterations: int = 50
    """The most model calls in one run."""
    parallel_tools: bool = True
    """Whether the calls in one reply run at once. If not, each sees the state as the one before left it."""
    plugins: Sequence[Plugin] = ()
    guardrails: Sequence[Guardrail | Callable[..., Any]] = ()
    """A plain function is one on input and output."""
    stop: Condition | Judge | None = None
    """When to complete a run early: conditions from `threadline.stop`, or a function of a `TurnEnd`."""
    state: Any = None
    """The thread's state: a pydantic model or a dataclass with a default for each field, or a dict to begin with."""
    context: Mapping[str, Writer] = field(default_factory=dict)
    """Sections of the system prompt, by title. Each is a function of a `RunContext`."""
    offer_tool: Chooser | None = None
    """A function of a tool's name and a `RunContext`, which says whether the model is offered it in this turn."""
    on_error: Worder | None = None
    """A function of a run's error and its context, which gives the message for the end user."""
    resources: Openers = field(default_factory=dict)
    """By name, functions that give async context managers, for its hooks. The agent service enters them."""
    on_busy: Policy = "queue"
    """What becomes of a message to a thread on which a run is under way."""
    human_input: bool = False
    """Whether the model has a tool with which to ask a person."""
    approval_timeout: float | None = None
    """Seconds after which its approvals and questions expire. By default they never do."""
    budget: Budget | None = None
    compaction: Compaction | bool = True
    memory: Memory | bool = False
    agents: "Sequence[Agent[Any, Any] | str]" = ()
    """Agents that its model may call as tools. A name alone is one of the project's, or of its `external_agents`."""
    handoffs: "Sequence[Agent[Any, Any] | str]" = ()
    """Model agents of the same app to which its model may hand the thread."""
    accepts: Callable[[ToolRequest[Any]], Any] | None = None
    """Is shown each handoff to this agent. It refuses with False or with its reason."""
    version: str = ""
    tags: Sequence[str] = ()
    capabilities: Sequence[str] = ()
    """What it can do. `nlp.summarization` also counts as `nlp`."""
    requires: Sequence[str] = ()
    """Capabilities that other agents must have, or its worker does not start."""
    topics: Sequence[str] = ()
    """Each message that is published to one of these starts a run."""
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    """By name."""
    takes: Boundary = field(init=False, repr=False)
    gives: Boundary = field(init=False, repr=False)
    all_plugins: list[Plugin] = field(init=False, repr=False)
    """Its own, and those that its other arguments stand for, in the order in which they run."""
    state_type: StateType = field(init=False, repr=False)
    own_tools: dict[str, Tool[..., Any]] = field(init=False, repr=False)
    output_schema: dict[str, Any] | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_declared_name("an agent", self.name)
        if problem := self._problem():
            raise SetupError(f"Agent {self.name!r}: {problem}")
        object.__setattr__(self, "own_tools", tools_by_name(f"Agent {self.name!r}", self.tools))
        check_openers(f"Agent {self.name!r}", self.resources)
        try:
            object.__setattr__(self, "all_plugins", self._all_plugins())
            for plugin in self.all_plugins:
                check_seconds(f"the timeout of {plugin.label}", plugin.timeout)
                check_openers(plugin.label, plugin.resources)
                check_hooks(plugin)
            if self.approval_timeout is not None:
                check_seconds("approval_timeout", self.approval_timeout)
            object.__setattr__(self, "state_type", StateType(self.state))
            object.__setattr__(self, "takes", Boundary(Any if self.input is None else self.input))
            object.__setattr__(self, "gives", Boundary(str if self.output is None else self.output))
            if self.input is not None:
                schema_of(self.input, "input")
            object.__setattr__(self, "output_schema", None if self.output is None else schema_of(self.output))
            check_labels(self)
        except (InvalidError, SetupError) as error:
            raise SetupError(f"Agent {self.name!r}: {error}") from None

    @property
    def label(self) -> str:
        return self.name

    @property
    def parts(self) -> tuple[Runnable[Any, Any] | str, ...]:
        return (*self.agents, *self.handoffs)

    @property
    def may_act(self) -> bool:
        if self.servers or self.toolboxes or super().may_act:
            return True
        return any(each.spec.keyed or not each.spec.idempotent for each in self.own_tools.values())

    @property
    def needs_model(self) -> bool:
        return True

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model,) if isinstance(self.model, str) else tuple(self.model or ())

    @property
    def stop_after(self) -> float | None:
        """Seconds into a run from which its stop condition is sure to hold."""
        seconds = math.inf if self.stop is None else as_condition(self.stop).true_after
        return None if seconds == math.inf else seconds

    @property
    def compaction_rules(self) -> Compaction | None:
        return Compaction() if self.compaction is True else self.compaction or None

    @property
    def memory_options(self) -> Memory | None:
        return Memory() if self.memory is True else self.memory or None

    @property
    def skills_toolbox(self) -> str:
        return f"skills/{self.name}"

    @property
    def toolbox_names(self) -> tuple[str, ...]:
        """In the order in which they are searched for a tool, after the agent's own."""
        shared = (each if isinstance(each, str) else each.name for each in self.toolboxes)
        skills = [self.skills_toolbox] if self.skills else []
        memory = [options.toolbox] if (options := self.memory_options) and options.tools else []
        return tuple(dict.fromkeys([*shared, *self.servers, *skills, *memory]))

    def _all_plugins(self) -> list[Plugin]:
        """Guardrails and then permissions come after all that could change what they judge, however they are listed."""
        plugins: list[Plugin] = [] if isinstance(self.instruction, str) else [Instruction(self.instruction)]
        plugins += [ContextProvider(title, write) for title, write in self.context.items()]
        plugins += self.plugins
        plugins += self._conditional_tools()
        plugins += [OfferTool(self.offer_tool)] if self.offer_tool else []
        plugins += [] if self.stop is None else [Stopping(as_condition(self.stop))]
        plugins += [OnError(self.on_error)] if self.on_error else []
        plugins += [each if isinstance(each, Guardrail) else Guardrail(each) for each in self.guardrails]
        plugins += [QuestionGuard(each) for each in plugins if self.human_input and isinstance(each, Guardrail)]
        guards = (Guardrail, QuestionGuard)
        return sorted(plugins, key=lambda each: (isinstance(each, Permissions), isinstance(each, guards)))

    def _conditional_tools(self) -> list[When]:
        boxes = {own_toolbox(self.name): self.own_tools}
        boxes |= {each.name: each.tools for each in self.toolboxes if isinstance(each, Toolbox)}
        offers = Catalogue((name, [each.spec for each in tools.values()]) for name, tools in boxes.items()).offers
        return [When(name, when) for name, (box, spec) in offers.items() if (when := boxes[box][spec.name].when)]

    def _problem(self) -> str | None:
        if not isinstance(self.instruction, str) and not callable(self.instruction):
            return "instruction must be a string, or a function that returns one."
        if self.model is not None and not isinstance(self.model, str) and not _is_list_of(self.model, str):
            return 'model must be a string, such as "openai.gpt-4.1", or a list of them.'
        if not _is_list_of(self.plugins, Plugin):
            return "plugins must be a list of Plugin objects, such as plugins=[Audit()]."
        if not _is_list_of(self.guardrails, Guardrail | Callable):
            return "guardrails must be a list of functions and Guardrail objects."
        if not isinstance(self.context, Mapping) or not all(map(callable, self.context.values())):
            return 'context must give functions by title, such as context={"Customer": describe}.'
        if not all(each is None or callable(each) for each in (self.offer_tool, self.on_error)):
            return "offer_tool and on_error must be functions."
        if not all(isinstance(flag, bool) for flag in (self.human_input, self.use_history, self.parallel_tools)):
            return "human_input, use_history and parallel_tools must be True or False."
        if self.on_busy not in get_args(Policy):
            return f"on_busy must be one of {', '.join(get_args(Policy))}."
        if not isinstance(self.budget, Budget | None):
            return "budget must be a Budget, such as budget=Budget(tokens=100_000)."
        if not isinstance(self.compaction, Compaction | bool) or not isinstance(self.memory, Memory | bool):
            return "compaction and memory must be True, False, or a Compaction and a Memory."
        if not _is_list_of(self.agents, Agent | str) or not _is_list_of(self.handoffs, Agent | str):
            return 'agents and handoffs must be lists of agents and names. Give a composition one with .named("...").'
        if self.accepts is not None and not callable(self.accepts):
            return "accepts must be a function."
        if not _is_list_of(self.servers, str):
            return 'servers must be a list of names, such as servers=["time"].'
        if not _is_list_of(self.toolboxes, Toolbox | str):
            return "toolboxes must be a list of Toolbox objects and names."
        if not _is_list_of(self.skills, str | Path):
            return 'skills must be a list of folders, such as skills=["skills"].'
        if not isinstance(self.tool_filter, Mapping) or not all(_is_list_of(v, str) for v in self.tool_filter.values()):
            return 'tool_filter must give lists of names, such as tool_filter={"files": ["read_*"]}.'
        if strangers := [name for name in self.tool_filter if name not in self.toolbox_names]:
            return f"tool_filter names {strangers[0]!r}, which is not one of its servers or toolboxes."
        if not isinstance(self.max_iterations, int) or self.max_iterations < 1:
            return "max_iterations must be a whole number, 1 or more."
        if not isinstance(self.max_repairs, int) or self.max_repairs < 0:
            return "max_repairs must be a whole number, 0 or more."
        try:
            msgspec.json.encode(dict(self.params))
        except (TypeError, ValueError):
            return "params must be a dict of JSON values."
        return None


def _is_list_of(value: object, kind: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, kind) for item in value)
