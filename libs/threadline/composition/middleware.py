"""Code around a call. It is workflow code, which is replayed, so whatever it does outside goes in a `ctx.step`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import structlog

from threadline.composition.timing import seconds_since
from threadline.errors import SetupError
from threadline.failures import AgentError, as_agent_error
from threadline.plugins.calling import call
from threadline.runnable import Flow, Runnable, types_of
from threadline.workflows.context import WorkflowContext

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Histogram

log = structlog.get_logger()

_SECONDS = (0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600)


@dataclass(frozen=True)
class Next:
    """The rest of the call: `await next(input)`."""

    label: str
    """That of the agent within all the middleware."""
    _ctx: WorkflowContext
    _inner: Runnable[Any, Any]

    async def __call__(self, input: Any) -> Any:
        return await self._ctx.call(self._inner, input)


Middleware = Callable[[WorkflowContext, Any, Next], Awaitable[Any]]


def use(part: Runnable[Any, Any], middleware: Sequence[Middleware]) -> Flow[Any, Any]:
    if not middleware or not all(map(callable, middleware)):
        raise SetupError("use takes async functions of (ctx, input, next), as in .use(logged(), metered()).")
    outer, *rest = middleware
    types_of(outer, 3)
    inner = use(part, rest) if rest else part

    async def run(ctx: WorkflowContext, input: Any) -> Any:
        return await outer(ctx, input, Next(part.label, ctx, inner))

    label = getattr(outer, "__name__", type(outer).__name__)
    return Flow(label, run, [inner], input=part.takes.kind, output=part.gives.kind)


@dataclass(frozen=True)
class Observation:
    """A call that has ended. It holds no input or output, which may be private."""

    part: str
    agent: str
    tenant: str
    thread: str
    run: str
    seconds: float
    error: AgentError | None


def observed(report: Callable[[Observation], object], *, name: str = "observed") -> Middleware:
    """`report` is a step, so a replay does not call it again. An error of its own does not fail the call."""

    async def observe(ctx: WorkflowContext, input: Any, next: Next) -> Any:
        began = await ctx.now()

        async def tell(error: AgentError | None) -> None:
            seen = Observation(
                next.label, ctx.agent, ctx.tenant, ctx.thread, ctx.run, await seconds_since(ctx, began), error
            )

            async def step() -> None:
                await call(report, seen)

            with suppress(AgentError):
                await ctx.step(step, name=name, read_only=True)

        try:
            output = await next(input)
        except Exception as error:
            await tell(as_agent_error(error))
            raise
        await tell(None)
        return output

    observe.__name__ = name
    return observe


def logged(label: str | None = None) -> Middleware:
    """One line in the worker's log as each call ends."""

    async def write(seen: Observation) -> None:
        where = {"agent": seen.agent, "tenant": seen.tenant, "thread": seen.thread, "run": seen.run}
        entry = log.bind(part=label or seen.part, **where, seconds=round(seen.seconds, 3))
        if seen.error is None:
            entry.info("a call completed")
        else:
            entry.warning("a call failed", code=seen.error.code, reason=seen.error.message)

    return observed(write, name="logged")


def metered(label: str | None = None, *, registry: "CollectorRegistry | None" = None) -> Middleware:
    """Counts and times calls in a Prometheus registry of the worker's process, by default the global one."""
    from prometheus_client import REGISTRY

    histogram = _histogram(REGISTRY if registry is None else registry)

    async def count(seen: Observation) -> None:
        outcome = "completed" if seen.error is None else seen.error.kind
        histogram.labels(seen.agent, label or seen.part, outcome).observe(seen.seconds)

    return observed(count, name="metered")


@cache
def _histogram(registry: "CollectorRegistry") -> "Histogram":
    from prometheus_client import Histogram

    name, labels = "threadline_part_duration_seconds", ("agent", "part", "outcome")
    return Histogram(name, "Calls of a composition's part.", labels, buckets=_SECONDS, registry=registry)
