"""What the service asks of a source of tools, and how each kind of request reaches one."""

from typing import NamedTuple, Protocol, Self

from threadline.calls import Call
from threadline.core.steps import CallTool, ListTools, Reconcile, Result, ToolList, ToolSpec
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

    async def call(self, call: Call, request: CallTool) -> Outcome: ...

    async def reconcile(self, call: Call, request: Reconcile) -> Outcome: ...


async def perform(toolbox: Toolbox, call: Call) -> Result | Failure:
    match call.request:
        case CallTool() as request:
            return await toolbox.call(call, request)
        case Reconcile() as request:
            return await toolbox.reconcile(call, request)
        case ListTools(known=known):
            listing = await toolbox.listing()
            if isinstance(listing, Failure):
                return listing
            return ToolList(None if listing.digest == known else listing.specs)
    return Failure("invalid", "A model request was sent to a toolbox. Send it to the llm service.")
