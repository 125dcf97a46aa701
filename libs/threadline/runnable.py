"""The one abstraction: an agent is a typed input and a typed output."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import TypeVar

from threadline.boundaries import Boundary

if TYPE_CHECKING:
    from threadline.workflows.context import WorkflowContext
    from threadline.workflows.declaration import Workflow

A = TypeVar("A")
B = TypeVar("B")
I = TypeVar("I", default=Any, contravariant=True)  # noqa: E741
O = TypeVar("O", default=str, covariant=True)  # noqa: E741


class Runnable(Generic[I, O]):
    """A model agent, a workflow, a composition or a wrapped function."""

    takes: Boundary
    gives: Boundary
    inline: "Callable[[WorkflowContext, Any], Awaitable[Any]] | None" = None
    """How it runs within its caller, if it has no name and so no thread of its own."""

    @property
    def label(self) -> str:
        """Its name, or what it does."""
        return type(self).__name__

    @property
    def parts(self) -> "tuple[Runnable[Any, Any] | str, ...]":
        """What it is known to call."""
        return ()

    def reaches(self) -> "Iterator[Runnable[Any, Any] | str]":
        """The named agents that it calls itself, or through parts that have no name."""
        for part in self.parts:
            yield from [part] if isinstance(part, str) or part.inline is None else part.reaches()

    @overload
    def then(self, next: "Runnable[O, B]") -> "Flow[I, B]": ...
    @overload
    def then(self, next: Callable[[O], Awaitable[B]]) -> "Flow[I, B]": ...
    @overload
    def then(self, next: Callable[[O], B]) -> "Flow[I, B]": ...
    @overload
    def then(self, next: str) -> "Flow[I, Any]": ...
    def then(self, next: Any) -> "Flow[I, Any]":
        """Give its output to another agent, or to a function that runs as a recorded step. Also `a >> b`."""
        from threadline.composition.sequences import pipeline

        return pipeline(self, next)

    __rshift__ = then


class Flow(Runnable[I, O]):
    """A workflow with no name. Every composition and pattern is one."""

    def __init__(
        self,
        label: str,
        run: "Callable[[WorkflowContext, I], Awaitable[O]]",
        parts: "Sequence[Runnable[Any, Any] | str]" = (),
        *,
        input: Any = Any,
        output: Any = Any,
    ) -> None:
        self._label = label
        self._parts = tuple(parts)
        self.inline = run
        self.takes, self.gives = Boundary(input), Boundary(output)

    @property
    def label(self) -> str:
        return self._label

    @property
    def parts(self) -> "tuple[Runnable[Any, Any] | str, ...]":
        return self._parts

    def named(self, name: str, **options: Any) -> "Workflow[I, O]":
        """An agent that can be deployed and called by name. The options are those of `Workflow`."""
        from threadline.workflows.declaration import Workflow

        assert self.inline is not None
        types = {"input": self.takes.kind, "output": self.gives.kind}
        return Workflow(name, function=self.inline, body=self, **types | options)


@overload
def function(work: Callable[[A], Awaitable[B]], **options: Any) -> Flow[A, B]: ...
@overload
def function(work: Callable[[A], B], **options: Any) -> Flow[A, B]: ...
@overload
def function(work: Callable[..., Any], **options: Any) -> Flow[Any, Any]: ...
def function(work: Callable[..., Any], **options: Any) -> Flow[Any, Any]:
    """A plain or async function of one input, as an agent. It runs as a `ctx.step`, which takes the options."""
    from threadline.workflows.functions import contexts_in, hints_of

    hints = hints_of(work)
    names = [name for name in inspect.signature(work).parameters if name not in contexts_in(hints)]

    async def run(ctx: "WorkflowContext", input: Any) -> Any:
        return await ctx.step(work, input, **options)

    label = options.get("name") or getattr(work, "__name__", "function")
    return Flow(label, run, input=hints.get(names[0], Any) if names else Any, output=hints.get("return", Any))
