"""What the service asks of a source of tools, and how each kind of request reaches one."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol, Self, runtime_checkable

from threadline.calls import Call
from threadline.core.steps import CallTool, Fetch, Fetched, ListTools, Reconcile, Result, ToolList, ToolSpec
from threadline.core.values import Failure, digest
from threadline_tools.outcomes import Outcome


class Listing(NamedTuple):
    specs: tuple[ToolSpec, ...]
    digest: str

    @classmethod
    def of(cls, specs: tuple[ToolSpec, ...]) -> Self:
        return cls(specs, digest(specs))


class Toolbox(Protocol):
    async def listing(self) -> Listing | Failure: ...

    async def call(self, call: Call, request: CallTool) -> Result | Failure: ...

    async def reconcile(self, call: Call, request: Reconcile) -> Outcome: ...


@runtime_checkable
class Library(Protocol):
    """A toolbox that also has prompts and resources."""

    async def fetch(self, request: Fetch) -> Fetched | Failure: ...


Perform = Callable[[Toolbox, Call], Awaitable[Result | Failure]]


async def perform(toolbox: Toolbox, call: Call) -> Result | Failure:
    match call.request:
        case CallTool() as request:
            return await toolbox.call(call, request)
        case Reconcile() as request:
            return await toolbox.reconcile(call, request)
        case Fetch() as request if isinstance(toolbox, Library):
            return await toolbox.fetch(request)
        case Fetch(toolbox=name):
            return Failure("not_found", f"{name!r} has only tools. For prompts and resources, name an MCP server.")
        case ListTools(known=known):
            listing = await toolbox.listing()
            if isinstance(listing, Failure):
                return listing
            return ToolList(None if listing.digest == known else listing.specs)
    return Failure("invalid", "A model request was sent to a toolbox. Send it to the llm service.")
