"""Limiting, measuring and repeating in time. Every timer and reading is recorded."""

from collections.abc import Callable
from datetime import datetime, timedelta
from types import GenericAlias
from typing import Any

from threadline.boundaries import Boundary
from threadline.composition.parts import Composition, as_argument, as_type, pure_types
from threadline.composition.pauses import Pauses, check_schedule, seconds_of
from threadline.failures import AgentTimeoutError
from threadline.runnable import Flow, Runnable
from threadline.workflows.context import WorkflowContext


def timeout(part: Runnable[Any, Any], time: float | timedelta) -> Flow[Any, Any]:
    seconds, late = seconds_of("A timeout", time), object()

    async def expire(ctx: WorkflowContext) -> object:
        await ctx.sleep(seconds)
        return late

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        acts = ctx.acts
        if (output := await ctx.race(ctx.call(part, input), expire(ctx))) is not late:
            return output
        is_safe = ctx.acts == acts
        doubt = "" if is_safe else " It may have taken effect."
        raise AgentTimeoutError(f"{part.label} did not finish within {seconds:g} s.{doubt}", retryable=is_safe)

    return Composition(f"timeout {seconds:g} s", run, [part])


def timed(part: Runnable[Any, Any]) -> Flow[Any, Any]:
    async def run(ctx: WorkflowContext, input: Any) -> Any:
        began = await ctx.now()
        output = await ctx.call(part, input)
        return output, await seconds_since(ctx, began)

    return Composition("timed", run, [part], output=GenericAlias(tuple, (as_type(part.gives), float)))


def scheduled(part: Runnable[Any, Any], schedule: Pauses, until: Callable[[Any], bool] | None) -> Flow[Any, Any]:
    check_schedule("scheduled", schedule)
    takes = Boundary(Any if until is None else pure_types("until", until)[0])

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        outputs = [await ctx.call(part, input)]
        for number in range(schedule.times):
            if until is not None and until(as_argument(takes, outputs[-1])):
                break
            await schedule.pause(ctx, number)
            outputs.append(await ctx.call(part, input))
        return outputs

    return Composition("scheduled", run, [part], output=GenericAlias(list, as_type(part.gives)))


async def seconds_since(ctx: WorkflowContext, began: datetime) -> float:
    """Never below 0, though the two readings may be from two workers' clocks."""
    return max((await ctx.now() - began).total_seconds(), 0.0)
