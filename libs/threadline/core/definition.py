"""An agent, as the kernel needs it. It is consulted afresh at each decision, and never stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from threadline.core.catalogue import Catalogue, own_toolbox
from threadline.core.steps import ToolSpec
from threadline.core.thread import RunState, Thread
from threadline.core.values import Failure


@dataclass(frozen=True)
class Definition:
    name: str
    models: tuple[str, ...]
    """The first, and then its fallbacks."""
    instruction: Callable[[Thread, RunState], str | Failure]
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

    def catalogue(self, thread: Thread) -> Catalogue:
        if not self.toolboxes:
            return self._own
        listed = [(name, self._allowed(name, thread.toolboxes.get(name, ()))) for name in self.toolboxes]
        return Catalogue([(own_toolbox(self.name), self.tools), *listed])

    def _allowed(self, toolbox: str, specs: Sequence[ToolSpec]) -> list[ToolSpec]:
        patterns = self.tool_filter.get(toolbox, ("*",))
        return [spec for spec in specs if any(fnmatchcase(spec.name, pattern) for pattern in patterns)]

    @cached_property
    def _own(self) -> Catalogue:
        return Catalogue([(own_toolbox(self.name), self.tools)])
