"""How an agent uses memory."""

from dataclasses import dataclass
from typing import Literal, get_args

from threadline.errors import SetupError

ScopeKind = Literal["thread", "user", "agent"]
SCOPE_KINDS: tuple[ScopeKind, ...] = get_args(ScopeKind)

MAX_RECALL = 20


@dataclass(frozen=True, slots=True)
class Memory:
    """Give it to an agent as `memory=`. `memory=True` means these defaults."""

    scope: ScopeKind = "user"
    """Whose memories a run has: its thread's, its user's, or those that all of the agent's runs share."""
    tools: bool = True
    """Whether the model gets tools to remember, search and forget."""
    recall: int = 5
    """How many memories that bear on a run's input are put in its system prompt. 0 for none."""

    def __post_init__(self) -> None:
        if self.scope not in SCOPE_KINDS:
            raise SetupError(f"A memory's scope is 'thread', 'user' or 'agent', not {self.scope!r}.")
        if not isinstance(self.tools, bool):
            raise SetupError(f"A memory's `tools` is True or False, not {self.tools!r}.")
        if type(self.recall) is not int or not 0 <= self.recall <= MAX_RECALL:
            raise SetupError(f"A memory's `recall` is a whole number from 0 to {MAX_RECALL}, not {self.recall!r}.")
        if not (self.tools or self.recall):
            raise SetupError("A memory with no tools and no recall does nothing. Turn one on, or leave `memory` out.")

    @property
    def toolbox(self) -> str:
        return f"memory/{self.scope}"
