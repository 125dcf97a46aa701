"""`@workflow`, and what it makes of a function."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

from threadline.agents import Agent
from threadline.errors import SetupError
from threadline.plugins import Guardrail, Permissions
from threadline.runnable import I, O, Runnable

if TYPE_CHECKING:
    from threadline.workflows.context import WorkflowContext

A = TypeVar("A")
B = TypeVar("B")

_OF_THE_LOOP = (
    *("instruction", "context", "offer_tool", "human_input", "handoffs"),
    *("max_repairs", "max_iterations", "use_history", "parallel_tools"),
)
"""The arguments of `Agent` that only a model's loop reads."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Workflow(Agent[I, O]):
    """An agent whose code decides what happens next. Its `model` and `tools` are for `ctx.model` and `ctx.tool`."""

    function: Callable[["WorkflowContext", I], Awaitable[O]]
    body: Runnable[Any, Any] | None = None
    """The composition that it runs, if it is one."""
    calls: Sequence[Runnable[Any, Any] | str] = ()
    """Agents that its code calls. They are deployed with it, and a name is checked as the app loads."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_options_of_the_loop()
        if not (self.own_tools or self.toolbox_names):
            self._refuse_guards_of_tools()

    def _refuse_options_of_the_loop(self) -> None:
        for option in fields(Agent):
            if option.name in _OF_THE_LOOP and getattr(self, option.name) not in (option.default, [], {}):
                raise SetupError(
                    f"The workflow {self.name!r} has no use for {option.name}. Give it to ctx.model, or to an agent "
                    "that the workflow calls."
                )

    def _refuse_guards_of_tools(self) -> None:
        for guard in self.all_plugins:
            if isinstance(guard, Permissions | Guardrail) and not (guard.has("run_start") or guard.has("run_end")):
                raise SetupError(
                    f"Agent {self.name!r} has no tools of its own for {guard.label} to check, and those of the agents "
                    "that it calls would pass. Move it to them."
                )

    @property
    def may_act(self) -> bool:
        return self.body is None or super().may_act

    @property
    def needs_model(self) -> bool:
        return False

    @property
    def parts(self) -> tuple[Runnable[Any, Any] | str, ...]:
        return (*([] if self.body is None else [self.body]), *self.calls)


class _Decorator:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options

    @overload
    def __call__(self, function: Callable[[Any, A], Awaitable[B]]) -> Workflow[A, B]: ...
    @overload
    def __call__(self, function: Callable[[Any], Awaitable[B]]) -> Workflow[Any, B]: ...
    def __call__(self, function: Callable[..., Awaitable[Any]]) -> Workflow[Any, Any]:
        from threadline.workflows.functions import hints_of

        if not inspect.iscoroutinefunction(function):
            raise SetupError(f"@workflow takes an async function, and {function!r:.100} is not one.")
        names = list(inspect.signature(function).parameters)
        if len(names) not in (1, 2):
            raise SetupError(f"The workflow {function.__name__} must take ctx and one input. Put several in a model.")
        hints = hints_of(function)
        if unread := [name for name in (*names[1:], "return") if name in function.__annotations__.keys() - hints]:
            raise SetupError(
                f"The workflow {function.__name__}: the type of {unread[0]!r} cannot be read. Define or import it "
                "above the workflow, at the top level of the module."
            )
        options: dict[str, Any] = {
            "name": function.__name__,
            "description": inspect.getdoc(function) or "",
            "input": hints.get(names[-1], Any) if len(names) == 2 else Any,
            "output": hints.get("return", Any),
        }
        run = function if len(names) == 2 else partial(_without_input, function)
        try:
            return Workflow(function=run, **options | self._options)
        except TypeError as error:
            raise SetupError(f"The workflow {function.__name__}: {str(error).partition(' ')[2]}.") from None


def _without_input(function: Callable[[Any], Awaitable[A]], ctx: "WorkflowContext", input: object) -> Awaitable[A]:
    return function(ctx)


@overload
def workflow(function: Callable[[Any, A], Awaitable[B]], /, **options: Any) -> Workflow[A, B]: ...
@overload
def workflow(function: Callable[[Any], Awaitable[B]], /, **options: Any) -> Workflow[Any, B]: ...
@overload
def workflow(**options: Any) -> _Decorator: ...
def workflow(function: Callable[..., Awaitable[Any]] | None = None, /, **options: Any) -> object:
    """Make `async def name(ctx, input)` an agent. Its hints are its types, and the options are those of `Workflow`."""
    return _Decorator(options) if function is None else _Decorator(options)(function)
