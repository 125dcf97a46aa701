"""An agent, as the kernel needs it. It is consulted afresh at each decision, and never stored."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from threadline.core.catalogue import Catalogue, own_toolbox
from threadline.core.draft import Draft
from threadline.core.loop.budgets import stricter
from threadline.core.loop.compaction import Compaction
from threadline.core.options import Policy
from threadline.core.run_state import RunState, Step
from threadline.core.spending import Budget
from threadline.core.steps import Hook, Result, ToolSpec
from threadline.core.thread import Thread
from threadline.core.values import Failure

PEOPLE = "threadline/people"
"""The toolbox of `ASK_HUMAN`, which no service runs."""

AGENTS, HANDOFFS = "threadline/agents", "threadline/handoffs"
"""The toolboxes of the agents that a model may call, by their names, and of those that it may hand the thread to."""

TRANSFER = "transfer_to_"

ASK_HUMAN = ToolSpec(
    "ask_human",
    "Ask the person a question, and wait for the answer. Use it when you cannot go on without them.",
    {"type": "object", "properties": {"question": {"type": "string"}}, "required": ["question"]},
)


@dataclass(frozen=True)
class Definition:
    name: str
    models: tuple[str, ...]
    """The first, and then its fallbacks."""
    instruction: str
    read_output: Callable[[RunState, str], Any]
    """The run's typed output, from the model's answer. A `Failure` that is `retryable` asks for a repair."""
    max_iterations: int
    tools: tuple[ToolSpec, ...] = ()
    toolboxes: tuple[str, ...] = ()
    tool_filter: Mapping[str, Sequence[str]] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    use_history: bool = True
    output_schema: dict[str, Any] | None = None
    max_repairs: int = 2
    hooks: frozenset[Hook] = frozenset()
    only_watches_replies: bool = False
    """Whether its `after_model` hooks leave replies as they are, so that tokens need not be withheld."""
    work: Callable[[Thread, RunState, Step], Coroutine[Any, Any, Result | Failure]] | None = None
    """Does a step that runs in the worker itself. It takes what it needs from the fold before it returns."""
    on_busy: Policy = "queue"
    stop_after: float | None = None
    """Seconds from its start at which a run is stopped."""
    budget: Budget | None = None
    compaction: Compaction | None = None
    initial_state: dict[str, Any] = field(default_factory=dict)
    check_state: Callable[[dict[str, Any]], Failure | None] = lambda state: None
    parallel_tools: bool = True
    human_input: bool = False
    approval_timeout: float | None = None
    recall: tuple[str, int] | None = None
    """The memory toolbox to recall from as a run starts, and how many memories at most."""

    check_input: Callable[[Any], Failure | None] = lambda input: None
    program: Callable[[Draft, RunState], None] | None = None
    """A workflow's, in place of turns."""
    delegates: tuple[ToolSpec, ...] = ()
    handoffs: tuple[ToolSpec, ...] = ()
    peers: Mapping[str, "Definition"] = field(default_factory=dict, repr=False, compare=False)
    """The agents that are deployed with this one."""

    def speaker(self, thread: Thread) -> "Definition":
        """Who answers in a thread of this agent's. It does so itself again if the one it handed off to is gone."""
        speaker = self if thread.handoff is None else self.peers.get(thread.handoff.agent, self)
        if speaker is self or self.budget is None:
            return speaker
        return replace(speaker, budget=stricter(speaker.budget, self.budget))  # Or a model could lift its own limit.

    def catalogue(self, thread: Thread) -> Catalogue:
        if not self.toolboxes:
            return self._own
        listed = [(name, self._allowed(name, thread.toolboxes.get(name, ()))) for name in self.toolboxes]
        return Catalogue([*self._built_in, *listed])

    def uses(self, toolbox: str) -> bool:
        return toolbox in (own_toolbox(self.name), *self.toolboxes, *(self.recall or ())[:1])

    def declares(self, toolbox: str, tool: str) -> bool:
        return toolbox == own_toolbox(self.name) and tool in self._own_names

    @cached_property
    def _own_names(self) -> frozenset[str]:
        return frozenset(spec.name for spec in self.tools)

    def _allowed(self, toolbox: str, specs: Sequence[ToolSpec]) -> list[ToolSpec]:
        patterns = self.tool_filter.get(toolbox, ("*",))
        return [spec for spec in specs if any(fnmatchcase(spec.name, pattern) for pattern in patterns)]

    @cached_property
    def _own(self) -> Catalogue:
        return Catalogue(self._built_in)

    @property
    def _built_in(self) -> list[tuple[str, tuple[ToolSpec, ...]]]:
        people = (ASK_HUMAN,) if self.human_input else ()
        return [
            (HANDOFFS, self.handoffs),
            (own_toolbox(self.name), self.tools),
            (AGENTS, self.delegates),
            (PEOPLE, people),
        ]
