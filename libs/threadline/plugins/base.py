"""The class that plugins extend."""

from collections.abc import Awaitable
from difflib import get_close_matches
from typing import Any, TypeAlias, TypeVar, get_args

from threadline.core.steps import Hook
from threadline.errors import MISSPELT_LIKENESS, SetupError
from threadline.plugins.contexts import (
    ModelRequest,
    ModelResponse,
    RunContext,
    RunEnd,
    ToolRequest,
    ToolResponse,
    TurnEnd,
)
from threadline.plugins.decisions import Block, Decision, Retry, Stop
from threadline.resources import Openers

T = TypeVar("T")
Answer: TypeAlias = T | Awaitable[T | None] | None


class Plugin:
    """Override the phases that you need, as plain or async methods. A phase that nobody overrides costs nothing.

    Plugins run in the order listed, and then guardrails and permissions. `Deny`, `Retry` and `Block` end a phase. The
    other decisions leave later hooks their say.
    One instance serves every run, on any worker, so what a plugin must remember belongs in `ctx.state`.
    """

    timeout: float = 30.0
    """Seconds that one of its hooks may take."""
    name: str = ""
    """In events and errors. By default, that of its class."""
    resources: Openers = {}
    """Entered while the agent service runs. Its hooks find them in `ctx.resources`."""
    withholds_tokens: bool = True
    """False if its `after_model` only watches, so that tokens may still be streamed."""

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    def has(self, phase: str) -> bool:
        return phase in vars(self) or getattr(type(self), phase) is not getattr(Plugin, phase)

    def run_start(self, ctx: RunContext[Any]) -> Answer[Stop | Block]:
        """Before the input joins the conversation. It may change `ctx.input`."""

    def turn_start(self, ctx: RunContext[Any]) -> Answer[Stop | Block]:
        """Before each model call is prepared."""

    def before_model(self, ctx: ModelRequest[Any]) -> Answer[Stop | Block]:
        """With the request that is about to be sent."""

    def after_model(self, ctx: ModelResponse[Any]) -> Answer[Stop | Block | Retry]:
        """Before anyone else sees the reply. An agent with such a hook does not stream tokens."""

    def before_tool(self, ctx: ToolRequest[Any]) -> Answer[Decision]:
        """Before a call is approved or run, and again if a person edits its arguments."""

    def after_tool(self, ctx: ToolResponse[Any]) -> Answer[Stop | Block]:
        """Before anyone else sees the outcome of a tool that ran."""

    def turn_end(self, ctx: TurnEnd[Any]) -> Answer[Stop | Block]:
        """Once the reply's calls all have their results."""

    def run_end(self, ctx: RunEnd[Any]) -> Answer[Block]:
        """Before the run's end is recorded, whether it completed, failed or was cancelled."""


def check_hooks(plugin: Plugin) -> None:
    """A hook with a misspelt name would never run."""
    phases = get_args(Hook)
    for name in dir(plugin):
        if not (name.startswith("_") or name in phases) and callable(getattr(type(plugin), name, None)):
            for phase in get_close_matches(name, phases, n=1, cutoff=MISSPELT_LIKENESS):
                if not plugin.has(phase):
                    raise SetupError(f"{plugin.label}.{name} is not a hook. Name it {phase}, or else _{name}.")
