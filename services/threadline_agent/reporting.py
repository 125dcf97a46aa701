"""What an owner tells the operator: of each commit, once it is stored."""

import structlog
from msgspec.structs import replace

from threadline.core.commands import Command, Notice, Start
from threadline.core.draft import Draft
from threadline.core.events import Forked, RunFailed
from threadline.core.loop.definition import Definition
from threadline.core.steps import Hook
from threadline.core.thread import Thread
from threadline.core.values import Failure
from threadline.logs import ABOUT
from threadline.store.registry import CLOCK
from threadline.telemetry.endings import NotingDraft
from threadline.telemetry.instruments import instruments

log = structlog.get_logger()


def new_draft(thread: Thread, now: float, hooks: frozenset[Hook]) -> Draft:
    return (NotingDraft if instruments.is_on else Draft)(thread, now, hooks)


def traced(command: Command | Notice | Failure, agent: str) -> Command | Notice | Failure:
    """A schedule's clock is never traced, or every run that it ever starts would be in one trace."""
    if not isinstance(command, Start):
        return command
    if agent == CLOCK:
        return replace(command, traceparent=None)
    if instruments.tracer and command.traceparent is None:
        return replace(command, traceparent=instruments.tracer.new_trace())
    return command


def report(agent: Definition, draft: Draft) -> None:
    address, queue = draft.thread.address, draft.thread.queue
    ABOUT.set((address.tenant, address.thread, queue[0] if queue else None))  # Also for the steps that follow.
    for event in reversed(draft.events):
        if type(event) is Forked:
            break  # The rest happened in its source.
        if type(event) is RunFailed:
            # Its message may quote a user, and stays in the thread.
            log.warning("a run failed", agent=agent.name, run=event.run, code=event.error.code)
    if isinstance(draft, NotingDraft) and (draft.steps or draft.runs):
        if instruments.meters:
            instruments.meters.count_commit(agent.name, draft)
        if instruments.tracer:
            instruments.tracer.trace_commit(agent.name, agent.program is not None, draft)
