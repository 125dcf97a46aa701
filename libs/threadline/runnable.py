"""The one abstraction: an agent is a typed input and a typed output."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import TypeVar

from threadline.boundaries import Boundary
from threadline.errors import SetupError
from threadline.failures import AgentError

if TYPE_CHECKING:
    from threadline.composition.middleware import Middleware
    from threadline.composition.pauses import Pauses
    from threadline.workflows.context import WorkflowContext
    from threadline.workflows.declaration import Workflow

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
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

    @property
    def may_act(self) -> bool:
        """False only if its declaration shows that it can do nothing which is unsafe to repeat."""
        return any(isinstance(part, str) or part.may_act for part in self.parts)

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

    def map(self, change: Callable[[O], B]) -> "Flow[I, B]":
        """Change its output with a pure function. That is not recorded, and is called again on each replay."""
        from threadline.composition.sequences import mapped

        return mapped(self, change)

    @overload
    def zip(self: "Runnable[A, O]", other: "Runnable[A, B]") -> "Flow[A, tuple[O, B]]": ...
    @overload
    def zip(self, other: Callable[[I], Awaitable[B]]) -> "Flow[I, tuple[O, B]]": ...
    @overload
    def zip(self, other: Callable[[I], B]) -> "Flow[I, tuple[O, B]]": ...
    @overload
    def zip(self, other: str) -> "Flow[I, tuple[O, Any]]": ...
    def zip(self, other: Any) -> "Flow[Any, Any]":
        """Both at once, on the same input. The first error cancels the other."""
        from threadline.composition.branches import zipped

        return zipped(self, other)

    @overload
    def zip_with(self: "Runnable[A, O]", other: "Runnable[A, B]", join: Callable[[O, B], C]) -> "Flow[A, C]": ...
    @overload
    def zip_with(self, other: Callable[[I], Awaitable[B]], join: Callable[[O, B], C]) -> "Flow[I, C]": ...
    @overload
    def zip_with(self, other: Callable[[I], B], join: Callable[[O, B], C]) -> "Flow[I, C]": ...
    @overload
    def zip_with(self, other: str, join: Callable[[O, Any], C]) -> "Flow[I, C]": ...
    def zip_with(self, other: Any, join: Any) -> "Flow[Any, Any]":
        """`zip`, with the two outputs joined by a pure function."""
        from threadline.composition.branches import zipped_with

        return zipped_with(self, other, join)

    def each(self, *, concurrency: int = 16) -> "Flow[Sequence[I], list[O]]":
        """Takes a list of its inputs, and gives its outputs in the same order."""
        from threadline.composition.branches import each

        return each(self, concurrency)

    @overload
    def or_else(self: "Runnable[A, O]", other: "Runnable[A, B]", *, after_acts: bool = False) -> "Flow[A, O | B]": ...
    @overload
    def or_else(self, other: Callable[[I], Awaitable[B]], *, after_acts: bool = False) -> "Flow[I, O | B]": ...
    @overload
    def or_else(self, other: Callable[[I], B], *, after_acts: bool = False) -> "Flow[I, O | B]": ...
    @overload
    def or_else(self, other: str, *, after_acts: bool = False) -> "Flow[I, Any]": ...
    def or_else(self, other: Any, *, after_acts: bool = False) -> "Flow[Any, Any]":
        """If it fails, the other is given the input. Not if both could then have acted, unless `after_acts`."""
        from threadline.composition.recovery import or_else

        return or_else(self, other, after_acts)

    def catch(self, handle: Callable[[AgentError], B], *errors: type[AgentError]) -> "Flow[I, O | B]":
        """Turn these errors, or any, into an output with a pure function."""
        from threadline.composition.recovery import catch

        return catch(self, handle, errors or (AgentError,))

    def retry(
        self,
        schedule: "Pauses | int" = 3,
        *,
        when: Callable[[AgentError], bool] | None = None,
        after_acts: bool = False,
    ) -> "Flow[I, O]":
        """Try again after a retryable error, or one that `when` picks. A number is so many retries, with back-off.

        An attempt that began something which is not safe to repeat is the last, unless `after_acts`.
        """
        from threadline.composition.recovery import retry

        return retry(self, schedule, when, after_acts)

    def timeout(self, seconds: float | timedelta) -> "Flow[I, O]":
        """Cancel it when time runs out. The error is retryable if it cannot have acted by then."""
        from threadline.composition.timing import timeout

        return timeout(self, seconds)

    def timed(self) -> "Flow[I, tuple[O, float]]":
        """Its output, and the seconds that it took."""
        from threadline.composition.timing import timed

        return timed(self)

    def scheduled(self, schedule: "Pauses", *, until: Callable[[O], bool] | None = None) -> "Flow[I, list[O]]":
        """Run it now and after each of the schedule's pauses, or `until` an output will do. Gives every output."""
        from threadline.composition.timing import scheduled

        return scheduled(self, schedule, until)

    def circuit_breaker(
        self,
        name: str,
        *,
        failures: int = 5,
        reset: float | timedelta = 30,
        longest_reset: float | timedelta | None = None,
        trial: float | timedelta = 60,
        when: Callable[[AgentError], bool] | None = None,
    ) -> "Flow[I, O]":
        """After `failures` in a row, on any workers, refuse calls for `reset` seconds. Then let one through.

        If that fails, the time doubles, up to `longest_reset`. If it has not ended after `trial`, another may try.
        """
        from threadline.composition.breaker import circuit_breaker
        from threadline.composition.circuit import Rules

        return circuit_breaker(self, name, Rules.checked(failures, reset, longest_reset, trial), when)

    def use(self, *middleware: "Middleware") -> "Flow[I, O]":
        """Wrap it in functions of `(ctx, input, next)`, the first outermost."""
        from threadline.composition.middleware import use

        return use(self, middleware)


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
        may_act: bool = True,
    ) -> None:
        """`may_act=False` promises that `run` does nothing unsafe to repeat, other than through its `parts`."""
        self._may_act = may_act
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

    @property
    def may_act(self) -> bool:
        return self._may_act or super().may_act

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

    (takes, gives), is_keyed = types_of(work), bool(contexts_in(hints_of(work)))

    async def run(ctx: "WorkflowContext", input: Any) -> Any:
        # A replay does not call the function, so a change that it made to a shared input would not be made again.
        return await ctx.step(work, copy.deepcopy(input) if takes is Any else input, **options)

    label = options.get("name") or getattr(work, "__name__", "function")
    return Flow(
        label, run, input=takes, output=options.get("output") or gives, may_act=is_keyed and not options.get("harmless")
    )


def types_of(work: Callable[..., Any], inputs: int = 1) -> tuple[Any, ...]:
    """Those of a function's inputs, then that of its output. Raises `SetupError` if it cannot take so many."""
    from threadline.workflows.functions import contexts_in, hints_of

    hints = hints_of(work)
    try:
        signature = inspect.signature(work)
    except ValueError:  # Some built-in functions do not say.
        return (Any,) * (inputs + 1)
    names = [name for name in signature.parameters if name not in contexts_in(hints)]
    try:
        signature.bind(*[None] * inputs, **dict.fromkeys(contexts_in(hints)))
    except TypeError:
        wanted = "one argument" if inputs == 1 else f"{inputs} arguments"
        raise SetupError(f"{getattr(work, '__name__', 'The function')}{signature} must take {wanted}.") from None
    return tuple(hints.get(name, Any) for name in [*(names + [""] * inputs)[:inputs], "return"])
