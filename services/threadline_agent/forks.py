"""Applies a `Fork`, the one command that needs another thread's record."""

from msgspec.structs import replace

from threadline.core import admission
from threadline.core.commands import Fork
from threadline.core.draft import Draft
from threadline.core.events import RunQueued
from threadline.core.loop.definition import Definition
from threadline.core.values import Failure
from threadline.errors import NotFoundError, ThreadlineError
from threadline.store import Store, forks
from threadline.tasks import persist
from threadline.telemetry.instruments import instruments


async def admit(store: Store, draft: Draft, agent: Definition, sequence: int, fork: Fork) -> None:
    if sequence in draft.thread.rejections or admission.objection(draft.thread, fork):
        return admission.admit(draft, sequence, fork)
    try:
        owner, opening = await persist(lambda: forks.opening(store.log, draft.thread.address, fork, draft.now))
    except ThreadlineError as error:
        code = "not_found" if isinstance(error, NotFoundError) else "invalid"
        return admission.admit(draft, sequence, Failure(code, str(error)))
    if owner != agent.name:
        return admission.admit(draft, sequence, admission.wrong_agent(owner, agent.name))
    speaker = agent.speaker(opening.thread)
    if fork.state and (flaw := speaker.check_state(speaker.initial_state | opening.thread.state)):
        return admission.admit(draft, sequence, Failure("invalid", flaw.message))
    for event in opening.events:
        if isinstance(event, RunQueued) and instruments.tracer:
            event = replace(event, traceparent=instruments.tracer.new_trace())
        draft.add(event)
    return None
