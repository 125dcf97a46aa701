"""A run as its caller sees it."""

from typing import Any, Literal

from msgspec import Struct, structs

from threadline.core.events import Conflict
from threadline.core.messages import Usage
from threadline.core.options import Parent
from threadline.core.run_state import RunState, Step
from threadline.core.steps import (
    Ask,
    AwaitSignal,
    CallAgent,
    CallTool,
    Compute,
    Fetch,
    Origin,
    Reason,
    Reconcile,
    Sleep,
)
from threadline.core.thread import Thread
from threadline.core.values import Failure

Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
Phase = Literal["idle", "thinking", "calling_tools", "observing", "waiting", "finished", "error"]


class Waiting(Struct, frozen=True):
    """Something that waits for a person."""

    id: str
    kind: Reason
    thread: str
    run: str
    text: str
    tool: str | None
    arguments: dict[str, Any] | None
    since: float
    schema: dict[str, Any] | None = None
    """The JSON Schema of a question's answer, if that is a form."""
    expires: float | None = None
    origin: Origin | None = None
    """The run below this one that asks, if it is not this one."""


class Totals(Usage, frozen=True, omit_defaults=False):
    """A run's usage, with every field written out, so that an unknown cost shows as null."""


class Run(Struct, frozen=True):
    id: str
    thread: str
    agent: str
    status: Status = "queued"
    phase: Phase = "idle"
    """`thinking` is the first model call, and `observing` is one that reads tool results."""
    output: Any = None
    stop_reason: str | None = None
    """Why a completed run ended: the model's `stop`, `length` or `refusal`, or the name of what stopped it."""
    error: Failure | None = None
    usage: Totals = Totals(0, 0, 0.0)
    waiting: list[Waiting] = []
    """What a person must answer. The status is `waiting` while there is any."""
    waiting_for: str | None = None
    """The service, worker or earlier run that holds this run up. It goes on by itself."""
    user: str | None = None
    metadata: dict[str, Any] = {}
    joined: str | None = None
    """The run that this one steered. It waits for what that one does, and ends as that one does."""
    conflicts: tuple[Conflict, ...] = ()
    """Its latest changes to the thread's state that met another."""
    parent: Parent | None = None
    answered_by: str | None = None
    """The agent that the thread was handed to, if it was."""
    statuses: dict[str, str] = {}
    """What a workflow has said of its parts, such as the nodes of a graph."""

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


class Outcome(Struct, frozen=True):
    """A run that has just ended or begun to wait for a person. It may be lost: the log is the truth."""

    run: Run
    fingerprint: str


def waiting_item(thread: str, run: str, ask: Ask, since: float) -> Waiting:
    return Waiting(
        ask.id, ask.reason, thread, run, ask.text, ask.tool, ask.arguments, since, ask.schema, ask.expires, ask.origin
    )


def view(thread: Thread, agent: str, run: RunState) -> Run:
    name, active = thread.address.thread, acting_for(thread, run)
    waiting = [waiting_item(name, active.id, ask, step.since) for step, ask in active.asks]
    waiting_for = next(filter(None, map(_holdup, active.open_steps)), None)
    if run.state == "queued" and thread.queue[0] != run.id:
        waiting_for = f"the earlier run {thread.queue[0]}"
    return Run(
        id=run.id,
        thread=name,
        agent=agent,
        status="waiting" if waiting else run.state,
        phase=_phase(active),
        output=run.output,
        stop_reason=run.stop_reason,
        error=run.error,
        usage=Totals(*structs.astuple(run.usage)),
        waiting=waiting,
        waiting_for=waiting_for,
        user=run.user,
        metadata=run.metadata,
        joined=run.leader,
        conflicts=run.conflicts,
        parent=run.parent,
        answered_by=run.answered_by if run.has_ended else thread.speaker,
        statuses=dict(run.statuses),
    )


def _holdup(step: Step) -> str | None:
    return f"the signal {step.effect.name}" if isinstance(step.effect, AwaitSignal) else step.waiting_for


def acting_for(thread: Thread, run: RunState) -> RunState:
    """The run whose steps this one waits for."""
    return run if run.leader is None or run.has_ended else thread.runs[run.leader]


def _phase(run: RunState) -> Phase:
    if run.state != "running":
        return "idle" if run.state == "queued" else "error" if run.state == "failed" else "finished"
    moving = [step.effect for step in run.open_steps if step.state == "running" and not step.waiting_for]
    if (
        run.is_parked
        or all(isinstance(effect, Ask | Sleep | AwaitSignal) for effect in moving)
        or run.waits_only_for_people
    ):
        return "waiting"
    if run.progress.calls or any(
        isinstance(effect, CallTool | CallAgent | Compute | Reconcile | Fetch) for effect in moving
    ):
        return "calling_tools"
    return "observing" if run.turn > 1 else "thinking"
