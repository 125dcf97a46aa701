"""Going on after an error, without doing twice what must be done once."""

from collections.abc import Callable
from typing import Any

from threadline.boundaries import Boundary
from threadline.composition.parts import Composition, Partlike, as_part, gives_of, one_of, pure_types, shared_input
from threadline.composition.pauses import Pauses, check_schedule, exponential
from threadline.errors import SetupError
from threadline.failures import AgentError, as_agent_error
from threadline.runnable import Flow, Runnable
from threadline.workflows.context import WorkflowContext

_PASSING = ("busy", "circuit_open", "lost", "provider_timeout", "provider_unavailable", "rate_limited", "timeout")
"""Errors that would have been retryable, had nothing acted before them."""


async def attempt(ctx: WorkflowContext, part: Runnable[Any, Any], input: Any) -> tuple[Any, AgentError | None]:
    """Its output or its error. Code that runs inline may raise anything, where a child would raise an `AgentError`."""
    try:
        return await ctx.call(part, input), None
    except Exception as error:
        return None, as_agent_error(error)


def retry(
    part: Runnable[Any, Any], given: Pauses | int, when: Callable[[AgentError], bool] | None, after_acts: bool
) -> Flow[Any, Any]:
    schedule = exponential(times=given).jittered() if isinstance(given, int) else given
    check_schedule("retry", schedule)
    if when is not None:
        _refuse_error_class(when, "when=lambda error: isinstance(error, {})")
        pure_types("when", when)

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        number = 0
        while True:
            acts = ctx.acts
            output, error = await attempt(ctx, part, input)
            if error is None:
                return output
            has_acted = ctx.acts > acts
            if has_acted and not after_acts:
                raise _after_an_act(error)
            may_pass = when(error) if when else error.retryable or (has_acted and error.code in _PASSING)
            if not may_pass or number == schedule.times:
                raise error
            await schedule.pause(ctx, number)
            number += 1

    return Composition("retry", run, [part])


def or_else(first: Runnable[Any, Any], other: Partlike, after_acts: bool) -> Flow[Any, Any]:
    second = as_part(other)
    is_always_safe = after_acts or (not isinstance(second, str) and not second.may_act)

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        acts = ctx.acts
        output, error = await attempt(ctx, first, input)
        if error is None:
            return output
        if ctx.acts > acts and not is_always_safe:
            raise _after_an_act(error)
        return await ctx.call(second, input)

    gives = one_of(first.gives, gives_of(second))
    return Composition("or_else", run, [first, second], input=shared_input(first, second), output=gives)


def catch(
    part: Runnable[Any, Any], handle: Callable[[AgentError], Any], errors: tuple[type[AgentError], ...]
) -> Flow[Any, Any]:
    if not all(isinstance(each, type) and issubclass(each, AgentError) for each in errors):
        raise SetupError("catch takes classes from threadline.failures. Any other error comes as a ProcessingError.")
    _refuse_error_class(handle, "catch(lambda error: ..., {})")
    gives = Boundary(pure_types("catch", handle)[-1])

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        output, error = await attempt(ctx, part, input)
        if error is None:
            return output
        if not isinstance(error, errors):
            raise error
        return handle(error)

    return Composition("catch", run, [part], output=one_of(part.gives, gives))


def _refuse_error_class(function: object, form: str) -> None:
    """It can be called with an error, and what it gives is always true."""
    if isinstance(function, type) and issubclass(function, BaseException):
        raise SetupError(f"A function goes where {function.__name__} is. Write {form.format(function.__name__)}.")


def _after_an_act(error: AgentError) -> AgentError:
    """The same, but telling whoever is above not to try again either."""
    error.retryable = False
    return error
