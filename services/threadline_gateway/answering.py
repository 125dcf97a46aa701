"""The one way in which any protocol answers what a run waits for, so that whoever may chat may not thereby approve."""

from typing import Unpack

from threadline.client.answers import Deciding, Signing
from threadline.client.runs import watching
from threadline.core.runs import Run
from threadline.errors import NotFoundError
from threadline.store.keys import Role
from threadline_gateway.context import Context
from threadline_gateway.roles import Caller

CONVERSATIONAL = ("question", "client_tool")
"""The kinds of item that are part of a conversation. Every other kind lets something happen."""


def roles_for(kind: str) -> tuple[Role, ...]:
    """Any one of them may answer an item of this kind."""
    return ("run", "approve") if kind in CONVERSATIONAL else ("approve",)


def signed(caller: Caller, by: str | None, reason: str | None) -> Signing:
    """A caller who speaks for someone else is recorded too."""
    if caller.name is not None:
        by = caller.name if by in (None, caller.name) else f"{by} (via {caller.name})"
    return {"by": by, "reason": reason}


async def answer_as(
    context: Context, thread: str, waiting: str, *, wait: float | None = 0, **decision: Unpack[Deciding]
) -> Run:
    client, caller = context.client, context.caller
    if not caller.may("approve"):
        caller.require("run", "approve")
        async with watching(client, thread) as watch:
            # An item's kind never changes. One that is not open is refused or ignored, unless it is yet to open.
            found, has_been_asked = watch.fold.thread.open_ask(waiting), waiting in watch.fold.thread.asked
        if found:
            caller.require(*roles_for(found[2].reason))
        elif not has_been_asked:
            raise NotFoundError(f"The thread {thread!r} has never waited for {waiting!r}.")
    whole: Deciding = {**decision, **signed(caller, decision.get("by"), decision.get("reason"))}
    return await client.answer(thread, waiting, wait=wait, **whole)
