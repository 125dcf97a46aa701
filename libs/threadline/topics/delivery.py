"""Publishing from a workflow. Each subscriber's run is a child run, which is what starts it exactly once."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from threadline.boundaries import ANYTHING
from threadline.core.commands import MAX_SECONDS
from threadline.core.values import Failure
from threadline.discovery.capabilities import check_dotted
from threadline.errors import NotFoundError, TooLargeError
from threadline.failures import AgentError, CapabilityError, InitializationError, ResourceError, failure_of
from threadline.tasks import persist
from threadline.tools import ToolContext
from threadline.topics.audience import MAX_AUDIENCE, Channel, Publication, audience, check_size
from threadline.workflows.requests import checked

if TYPE_CHECKING:
    from threadline.workflows.context import WorkflowContext

T = TypeVar("T")


class Receipt(msgspec.Struct, frozen=True):
    """How one agent's run ended."""

    agent: str
    output: Any = None
    error: Failure | None = None


async def deliver(ctx: "WorkflowContext", publication: Publication) -> list[Receipt]:
    async def one(agent: str) -> Receipt:
        try:
            return Receipt(agent, await ctx.call(agent, publication.message))
        except AgentError as error:
            return Receipt(agent, error=failure_of(error))

    checked(ResourceError, check_size, publication)
    return await ctx.map(one, publication.audience, concurrency=MAX_AUDIENCE)


async def run_publication(ctx: "WorkflowContext", input: Any) -> list[Receipt]:
    """The function of the built-in workflow."""
    return await deliver(ctx, msgspec.convert(input, Publication))


async def send(ctx: "WorkflowContext", channel: Channel, name: str, message: Any, wait: bool) -> list[Receipt]:
    checked(InitializationError, check_dotted, channel, name)
    message = checked(InitializationError, ANYTHING.dump, "message", message)

    async def find(name: str) -> list[str]:
        return list(await _patiently(partial(audience, ctx.client.store, ctx.tenant, channel, name)))

    async def let_go(name: str, message: Any, step: ToolContext) -> None:
        method = ctx.client.publish if channel == "topic" else ctx.client.broadcast
        await _patiently(partial(method, name, message, id=step.idempotency_key, user=ctx.user, metadata=ctx.metadata))

    if wait:
        names = await ctx.step(find, name, name="audience", timeout=MAX_SECONDS, read_only=True)
        return await deliver(ctx, Publication(channel, name, message, tuple(names)))
    await ctx.step(let_go, name, message, name="publish", timeout=MAX_SECONDS)
    return []


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    try:
        return await persist(attempt)
    except NotFoundError as error:
        raise CapabilityError(str(error), code="not_found") from None
    except TooLargeError as error:
        raise ResourceError(str(error), code="too_wide") from None
